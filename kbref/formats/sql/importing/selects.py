"""The one expression of a statement that decides, in terms of the table's own columns."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, final

from sqlglot import exp

from kbref.errors import InputWarning, suggestion
from kbref.formats.sql.dialects import Engine
from kbref.formats.sql.importing.numbers import ALIAS, is_number
from kbref.formats.sql.importing.values import Untranslatable

# Computed columns are written out where they are used, and each may use the one before it twice.
MOST_NODES = 100_000
_CLAUSES = {"joins": "JOIN", "group": "GROUP BY", "laterals": "LATERAL", "windows": "WINDOW"}
_LATERAL = ("duckdb", "snowflake")


class Logic(NamedTuple):
    node: exp.Expr
    alias: str | None
    is_filter: bool = False


class _Layer(NamedTuple):
    """A SELECT, with the one that it reads from."""

    items: Sequence[exp.Expr]
    source: exp.Expr | None = None
    inner: "_Layer | None" = None

    def find(self, name: str) -> tuple[exp.Expr, "_Layer"] | None:
        """The item that computes a column, in this layer or beneath."""
        own = next((item for item in self.items if item.alias.lower() == name.lower()), None)
        return (own, self) if own else self.inner and self.inner.find(name)

    def computed(self) -> list[tuple[exp.Expr, "_Layer"]]:
        """Its own computed columns, or else those that it passes on."""
        own = [(item, self) for item in self.items if not isinstance(item, exp.Column | exp.Star) or _renames(item)]
        if own or not self.inner:
            return own
        passed = [found for item in self.items if (found := self.inner.find(item.name))]
        return passed or (self.inner.computed() if any(item.is_star for item in self.items) else [])


def deciding(statement: exp.Expr, target: str | None, engine: Engine) -> Logic:
    """`target` chooses among several computed columns."""
    names = _Names(engine)
    if not isinstance(statement, exp.Select):
        alias = statement.alias if isinstance(statement, exp.Alias) else None
        return Logic(names.settled(statement.unalias(), _Layer([])), alias)
    layer, where = _layer(statement, {}), statement.args.get("where")
    computed = [(item, own) for item, own in layer.computed() if own is layer or not where]
    aliases = [item.alias for item, _ in computed]
    chosen = [pair for pair in computed if target and pair[0].alias.lower() == target.lower()]
    users = [*(item for item, _ in computed), *filter(None, [where])]
    computed = chosen or [pair for pair in computed if not any(_uses(user, pair[0]) for user in users)]
    if target and len(computed) > 1 and not chosen:
        raise Untranslatable(statement, f"it has no column {target!r}{suggestion(target, aliases)}")
    if len(computed) > 1:
        raise Untranslatable(computed[1][0], "a rule file gives one answer; choose its column with --target")
    if computed and where:
        raise Untranslatable(where, "rules answer every row; import either the WHERE or the computed column")
    if where:
        return Logic(names.settled(where.this, layer), None, is_filter=True)
    item, own = computed[0] if computed else (statement, layer)
    node = names.settled(item.unalias(), own) if computed else statement
    if not (isinstance(node, exp.Case | exp.If) or is_number(node)):
        raise Untranslatable(item, "a SELECT needs a WHERE or a CASE, or a computed number")
    return Logic(node, item.alias or None)


def _renames(item: exp.Expr) -> bool:
    return item.is_star and item.find(exp.Alias) is not None


def _uses(user: exp.Expr, item: exp.Expr) -> bool:
    """Whether one part of a SELECT names a computed column, or repeats its number."""
    if user is item or not item.alias:
        return False
    named = any(column.name.lower() == item.alias.lower() for column in user.find_all(exp.Column))
    own = item.unalias().unnest()
    return named or (is_number(own) and own != user.unalias().unnest() and own in user.find_all(type(own)))


def _layer(select: exp.Select, tables: Mapping[str, _Layer]) -> _Layer:
    """`tables` has the queries of the WITH clauses around it."""
    for clause, part in select.args.items():
        if part and clause not in ("expressions", "from_", "where", "order", "with_"):
            node = part[0] if isinstance(part, list) else part if isinstance(part, exp.Expr) else select
            raise Untranslatable(node, f"{_CLAUSES.get(clause, clause.upper())} is not a test of one row")
    for table in select.ctes:
        tables = {**tables, table.alias.lower(): _beneath(table, tables)}
    source = select.args["from_"].this if select.args.get("from_") else None
    if source is None:
        return _Layer(select.expressions)
    is_plain = not (source.alias_column_names or source.find(exp.TableSample, exp.Pivot, exp.Join))
    if is_plain and isinstance(source, exp.Table):
        return _Layer(select.expressions, source, None if source.db else tables.get(source.name.lower()))
    if is_plain and isinstance(source, exp.Subquery):
        return _Layer(select.expressions, source, _beneath(source, tables))
    raise Untranslatable(source, "rules read one plain table")


def _beneath(query: exp.Expr, tables: Mapping[str, _Layer]) -> _Layer:
    select = query.this
    if not isinstance(select, exp.Select) or select.args.get("where") or query.alias_column_names:
        raise Untranslatable(query, "rules read one plain table, to which an inner query may only add columns")
    if odd := [item for item in select.expressions if _renames(item) or item.find(exp.Columns)]:
        raise Untranslatable(odd[0], "name each column that an inner query computes, with AS")
    return _layer(select, tables)


@final
class _Names:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._spellings: dict[str, str] = {}
        self._left = MOST_NODES

    def settled(self, node: exp.Expr, layer: _Layer) -> exp.Expr:
        """A copy with computed columns written out, and each other under the one name that finds it when quoted."""
        engine, own = self._engine, node.find_ancestor(exp.Alias)
        others = {item.alias.lower(): item for item in layer.items if item.alias and item is not own}
        holder = exp.paren(node)
        for item in others.values():
            if is_number(number := item.unalias().unnest()):
                for part in holder.find_all(type(number)):
                    part.meta.update({ALIAS: item.alias} if part == number else {})
        for column in list(holder.find_all(exp.Column)):
            if not isinstance(column.this, exp.Identifier) or column.parent_select:
                continue
            parts = _without_table(column, layer.source, engine)
            name = ".".join(
                engine.folds(p.name) if engine.folds and not p.args.get("quoted") else p.name for p in parts
            )
            found = layer.inner and layer.inner.find(name)
            if not found and name.lower() in others and not column.table:
                found = self._lateral(column, others[name.lower()], own), layer
            if found:
                column.replace(self._written_out(*found))
            else:
                column.this.set("this", name if engine.folds else self._spellings.setdefault(name.lower(), name))
        return holder.unnest()

    def _written_out(self, item: exp.Expr, layer: _Layer) -> exp.Expr:
        node = self.settled(item.unalias(), layer)
        node.meta.setdefault(ALIAS, item.alias)
        self._left -= sum(1 for _ in node.dfs())
        if self._left < 0:
            raise Untranslatable(item, "the computed columns are too long when written out")
        return exp.paren(node, copy=False)

    def _lateral(self, column: exp.Column, item: exp.Expr, user: exp.Expr | None) -> exp.Expr:
        """Some engines let a SELECT use its own earlier columns, unless the table has one of that name."""
        is_later = user is not None and (user.index or 0) < (item.index or 0)
        is_stored = any(part.name.lower() == column.name.lower() for part in item.find_all(exp.Column))
        if self._engine.name not in _LATERAL or is_later or is_stored:
            raise Untranslatable(column, "the SELECT also computes a column of this name; write out what is meant")
        message = f"{item.alias!r} is read as the SELECT computes it, which is right if the table has no such column"
        warnings.warn(message, InputWarning, stacklevel=2)
        return item


def _without_table(column: exp.Column, table: exp.Expr | None, engine: Engine) -> Sequence[exp.Expr]:
    """`billing.country` is a column of the table `billing`, or else a field, which data files name just so."""
    parts, names = column.parts, [part.name.lower() for part in column.parts]
    if len(parts) == 1:
        return parts
    if table is None:
        raise Untranslatable(
            column,
            f"rules read one table, and with no FROM {parts[0].name!r} may be that or a column with fields; "
            f"write {column.name} alone, or the whole name in one pair of quotes",
        )
    path = [part.name.lower() for part in table.parts] if isinstance(table, exp.Table) else []
    path = [table.alias.lower()] if table.alias or not path else path
    for length in range(1, len(parts)):
        # The FROM may name more or less of the table's schema than the column does.
        shared = min(length, len(path))
        if names[length - shared : length] == path[-shared:] and (length == shared or names[0] in ("main", "public")):
            return parts[length:]
    if engine.name not in ("duckdb", "bigquery"):
        raise Untranslatable(column, f"rules read one table, and the FROM names no {parts[0].name!r}")
    return parts
