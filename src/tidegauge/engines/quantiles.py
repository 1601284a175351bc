"""Exact quantiles by window functions, for engines whose aggregates cannot give them."""

from sqlglot import exp

from tidegauge.engines.sql import Sql, template

# Each value is weighed by how near its rank lies to the quantile's place.
_FORMS = {
    "TG_QUANTILE": "SUM(:x * GREATEST(0, 1 - ABS(:rank - 1 - TG_DOUBLE(:p) * (:n - 1))))",
    "TG_QUANTILE_DISC": "MIN(CASE WHEN :rank >= :p * :n THEN :x END)",
}


def rank_for_quantiles(tree: Sql) -> None:
    """Puts a ranking subquery under each SELECT that takes a quantile."""
    for select in reversed(list(tree.find_all(exp.Select))):
        calls = [
            call
            for call in select.find_all(exp.Anonymous)
            if call.name in _FORMS and call.parent_select is select
        ]
        if calls:
            _rank(select, calls)


def _rank(select: exp.Select, calls: list[exp.Anonymous]) -> None:
    # BigQuery cannot partition by a float.
    keys = [template("TG_TEXT(:key)", key=key) for key in _group_keys(select)]
    numbers: dict[Sql, int] = {}
    windows = []
    for call in calls:
        value, share = call.expressions
        if value not in numbers:
            numbers[value] = number = len(numbers)
            for label, window in (
                ("rank", template("ROW_NUMBER() OVER (ORDER BY :x NULLS LAST)", x=value)),
                ("count", template("COUNT(:x) OVER ()", x=value)),
            ):
                window.set("partition_by", [key.copy() for key in keys])
                windows.append(exp.alias_(window, f"tg_{label}_{number}"))
        rank, count = (exp.column(f"tg_{label}_{numbers[value]}") for label in ("rank", "count"))
        call.replace(template(_FORMS[call.name], x=value, p=share, rank=rank, n=count))
    alias = select.args["from_"].this.alias_or_name or "tg_ranked"
    ranked = exp.Select(expressions=[exp.Star(), *windows])
    for clause in ("from_", "joins", "where"):
        ranked.set(clause, select.args.pop(clause, None))
    select.from_(ranked.subquery(exp.to_identifier(alias), copy=False), copy=False)


def _group_keys(select: exp.Select) -> list[Sql]:
    aliases = {item.alias: item.unalias() for item in select.selects if item.alias}
    keys = []
    for key in (select.args.get("group") or exp.Group()).expressions:
        if key.is_int:
            keys.append(select.selects[int(key.name) - 1].unalias())
        else:
            keys.append(aliases.get(key.name, key) if isinstance(key, exp.Column) else key)
    return keys
