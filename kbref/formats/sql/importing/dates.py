"""SQL's many ways to ask for the hour, the month or the day of the week."""

from sqlglot import exp

_FUNCTIONS: dict[type, str] = {exp.Hour: "hour", exp.Month: "month", exp.DayOfWeek: "dow", exp.DayOfWeekIso: "isodow"}
_FUNCTIONS |= {exp.Year: "year", exp.Quarter: "quarter"}
_FORMATS = {"%H": "hour", "%m": "month", "%w": "dow", "%u": "isodow", "%Y": "year"}
# As rules name them. They have no year, no quarter and no "dow", which counts from Sunday, but can test each.
_PARTS = {word: word for word in ("hour", "month", "quarter", "year")}
_PARTS |= dict.fromkeys(("dow", "dayofweek"), "dow") | dict.fromkeys(("isodow", "dayofweekiso"), "weekday")


def date_part(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """The part that is asked for, and the date."""
    if type(node) in _FUNCTIONS:
        word, date = _FUNCTIONS[type(node)], node.this
    elif isinstance(node, exp.Extract):
        word, date = node.this.name, node.expression
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "date_part" and len(node.expressions) == 2:
        word, date = node.expressions[0].name, node.expressions[1]
    elif type(node) is exp.Cast and node.to.is_type("int", "bigint") and isinstance(node.this, exp.TimeToStr):
        word, date = _FORMATS.get(node.this.text("format"), ""), node.this.this
    else:
        return None
    # sqlglot adds these where an engine reads text as a date.
    date = date.this if isinstance(date, exp.TsOrDsToTimestamp | exp.TsOrDsToDate) else date
    return (_PARTS[word.lower()], date) if word.lower() in _PARTS else None


def sunday_first(node: exp.Expr, dialect: str) -> tuple[exp.Expr, int] | None:
    """For a day of the week that counts from Sunday: the date, and Sunday's number."""
    found = date_part(node)
    return (found[1], int(dialect == "bigquery")) if found and found[0] == "dow" else None
