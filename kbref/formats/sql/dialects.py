"""Where SQL engines differ. sqlglot quotes names and texts, and names the types."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from kbref.errors import InputError
from kbref.formats.shared.plan import as_glob

_NAME_PART = r'[^\W\d][\w$-]*|"(?:[^"]|"")+"|`[^`]+`'


@dataclass(frozen=True)
class Engine:
    """The texts are templates of a `{cell}` as stored, its `{text}`, a regular expression `{pattern}` or a `{value}`.

    SQLite has no regular expressions, and so none of the templates that take one.
    """

    name: str
    fail: str  # a number that stops the query, with `{text}` in the message
    seconds: str  # since 1970, of an ISO date with no zone
    stored_number: str = ""  # a quick way for a cell that is stored as a number; NULL for any other
    not_nan: str = "NULLIF({value}, 'NaN')"
    matches: str = ""  # anywhere in the text
    group: str = ""  # the one group of the first match, or NULL
    composed: str = ""  # Unicode NFC
    lowers_all: bool = True  # whether LOWER always knows the letters beyond ASCII
    month: str = "EXTRACT(MONTH FROM CAST('1970-01-01' AS DATE) + CAST({value} AS INT))"  # of a day's number
    least: tuple[str, str] = ("LEAST", "GREATEST")
    skips_nulls: bool = False  # whether those two do
    character: str = "CHR"
    without: str | None = None  # the word that takes columns out of `*`
    fence: str = ""  # keeps the planner from pasting a step's columns into each of their uses
    most_columns: int = 1_000_000
    folds: Callable[[str], str] | None = None  # what becomes of an unquoted name, where the case of names matters

    def quoted(self, name: str) -> str:
        return exp.to_identifier(self._checked(name), quoted=True).sql(self.name)

    def literal(self, value: object) -> str:
        return exp.convert(self._checked(value) if isinstance(value, str) else value).sql(self.name)

    def cast(self, sql: str, kind: str) -> str:
        return f"CAST({sql} AS {exp.DataType.build(kind).sql(self.name)})"

    def like(self, text: str, pattern: str) -> str:
        """By case, and with a backslash as a character like any other."""
        if self.name == "sqlite":
            return f"{text} GLOB {self.literal(as_glob(pattern))}"
        if "\\" in pattern and self.name != "bigquery":
            return f"{text} LIKE {self.literal(pattern.replace('!', '!!'))} ESCAPE '!'"
        return f"{text} LIKE " + self.literal(pattern.replace("\\", "\\\\"))

    def characters(self, text: str) -> str:
        """By their numbers, for those that cannot be seen."""
        return " || ".join(f"{self.character}({ord(one)})" for one in text)

    def table(self, name: str) -> str:
        """A name as SQL writes it, such as `sales.orders`. Any other text is one name."""
        if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", name):
            return self.quoted(name)
        parts = []
        for part in re.findall(_NAME_PART, name):
            if part[0] == "`":
                parts += part[1:-1].split(".")  # BigQuery may quote a whole path at once
            else:
                parts.append(part[1:-1].replace('""', '"') if part[0] == '"' else (self.folds or str)(part))
        return ".".join(map(self.quoted, parts))

    @staticmethod
    def _checked(text: str) -> str:
        if "\0" in text:
            raise InputError(f"{text!r} holds a NUL character, which SQL text cannot")
        return text


# A 4-byte float goes through its text, so that 0.1 is not above 0.1.
ENGINES = {
    engine.name: engine
    for engine in (
        Engine(
            "duckdb",
            fail="ERROR({text})",
            seconds="EPOCH(CAST({text} AS TIMESTAMP))",
            matches="REGEXP_MATCHES({text}, {pattern})",
            group="NULLIF(REGEXP_EXTRACT({text}, {pattern}, 1), '')",
            composed="NFC_NORMALIZE({text})",
            skips_nulls=True,
            without="EXCLUDE",
        ),
        Engine(
            "postgres",
            fail="CAST({text} AS DOUBLE PRECISION)",
            seconds="CAST(EXTRACT(EPOCH FROM CAST({text} AS TIMESTAMP)) AS DOUBLE PRECISION)",
            matches="{text} ~ {pattern}",
            group="SUBSTRING({text} FROM {pattern})",
            composed="NORMALIZE({text})",
            lowers_all=False,
            skips_nulls=True,
            fence="OFFSET 0",
            most_columns=1_664,
            folds=str.lower,
        ),
        Engine(
            "sqlite",
            fail="JSON_EXTRACT('[]', {text})",
            seconds="(STRFTIME('%s', {text}) + (STRFTIME('%f', {text}) - STRFTIME('%S', {text})))",
            stored_number="CASE WHEN TYPEOF({cell}) IN ('integer', 'real') THEN CAST({cell} AS REAL) END",
            not_nan="({value})",
            lowers_all=False,
            month="CAST(STRFTIME('%m', {value} * 86400, 'unixepoch') AS INT)",
            least=("MIN", "MAX"),
            character="CHAR",
            fence="LIMIT -1 OFFSET 0",
            most_columns=2_000,
        ),
        Engine(
            "bigquery",
            fail="ERROR({text})",
            seconds="UNIX_MICROS(CAST(UPPER({text}) AS TIMESTAMP)) / 1000000",
            not_nan="(SELECT IF(IS_NAN(v), NULL, v) FROM UNNEST([{value}]) AS v)",
            matches="REGEXP_CONTAINS({text}, {pattern})",
            group="REGEXP_EXTRACT({text}, {pattern})",
            composed="NORMALIZE({text})",
            without="EXCEPT",
        ),
        Engine(
            "snowflake",
            fail="CAST({text} AS DOUBLE)",
            seconds="DATE_PART(EPOCH_MICROSECOND, CAST(UPPER({text}) AS TIMESTAMP_NTZ)) / 1000000",
            stored_number="NULLIF(AS_DOUBLE(TO_VARIANT({cell})), 'NaN')",
            matches="REGEXP_INSTR({text}, {pattern}) > 0",
            group="REGEXP_SUBSTR({text}, {pattern}, 1, 1, 'e', 1)",
            folds=str.upper,
            without="EXCLUDE",
        ),
    )
}


def engine_of(dialect: str) -> Engine:
    if dialect not in ENGINES:
        raise InputError(f"unknown dialect {dialect!r}; use one of {', '.join(ENGINES)}")
    return ENGINES[dialect]
