"""Compares a table's columns with the accepted ones."""

from tidegauge.checks.outcome import Outcome
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Table, family_of
from tidegauge.measure.plan import Plan
from tidegauge.results import Evaluation, Finding, Strength

ADDED = "column_added"
_ACCEPT = "If it is intended, accept it with `tidegauge incidents accept`."


def check_schema(plan: Plan) -> Outcome:
    """An added column is told once. A removed or retyped one stays until it is accepted."""
    table, settings, memory = plan.scopes.table, plan.scopes.settings, plan.scopes.memory
    outcome, state, dialect = Outcome(), memory.state, plan.scopes.engine.dialect
    entries = [entry for entry in plan.entries_with("schema_changes") if entry.schema_changes]
    columns = {column.name: column for column in table.columns}
    before = state.columns or {}
    state.columns = {name: column.type for name, column in columns.items()}
    for name, message in table.bad_values.items():
        advice = "Mend those values. Statistics leave them out."
        outcome.fail(Finding("column", "unreadable_values", message, name, advice=advice))
    declared = {name.casefold(): kind for name, kind in (settings.accept_columns or {}).items()}
    withdrawn, state.declared = set(state.declared) - declared.keys(), list(declared)
    if state.baseline is None or not entries:
        state.baseline = dict(state.columns)
        return outcome

    severity = entries[-1].severity or settings.severity
    accepted = {key.column for key in memory.dismissed_keys if key.kind == "schema"}
    # People and spreadsheets change the letter case of a file's header.
    spelled = {name.casefold(): name for name in columns} if table.parts else {}
    baseline = {
        name if name in columns else spelled.get(name.casefold(), name): kind
        for name, kind in state.baseline.items()
    }

    returned = columns.keys() & baseline.keys() - before.keys()
    accepted |= set(state.stand_ins) - columns.keys() if returned else set()

    def report(name: str, metric: str, message: str, strength: Strength = "high") -> None:
        finding = Finding("schema", metric, message, name, strength=strength)
        finding.severity = strength if metric == ADDED else severity or strength
        finding.ownership = plan.ownership(entries[-1])
        finding.advice = "See that its readers expect it." if metric == ADDED else _ACCEPT
        outcome.fail(finding)

    for name, kind in list(baseline.items()):
        column, wanted = columns.get(name), declared.get(name.casefold())
        if column is None:
            if name in accepted or name.casefold() in withdrawn:
                del baseline[name]
            elif name.rpartition(".")[0] not in baseline.keys() - columns.keys():
                report(name, "column_removed", f"The column {name} ({kind}) was removed")
        elif (
            name in accepted
            or _is_alike(kind, column, table, dialect)
            or _is_declared(wanted, column, dialect)
        ):
            baseline[name] = kind if column.type == "EMPTY" else column.type
        else:
            strength: Strength = "medium" if family_of(kind, dialect) == column.family else "high"
            report(
                name,
                "type_changed",
                f"The column {name} changed from {kind} to {column.type}",
                strength,
            )
    added = [name for name in columns if name not in baseline]
    state.stand_ins = state.stand_ins + added if baseline.keys() - columns.keys() else []
    for name in added:
        baseline[name] = columns[name].type
        if name.casefold() not in declared:
            report(name, ADDED, f"The column {name} ({baseline[name]}) was added", "low")
    state.baseline = baseline
    if not any(finding.kind == "schema" for finding in outcome.findings):
        outcome.evaluations.append(Evaluation("schema", None, "columns", "pass"))
    return outcome


def _is_declared(wanted: str | None, column: Column, dialect: str) -> bool:
    return wanted is not None and family_of(wanted, dialect) == column.family


def _is_alike(before: str, column: Column, table: Table, dialect: str) -> bool:
    if before == column.type or "EMPTY" in (before, column.type):
        return True
    # A struct's fields are compared one by one.
    if any(other.path[:-1] == column.path for other in table.columns) and before.upper().startswith(
        "STRUCT"
    ):
        return True
    # A text file has no types of its own: one day's amounts may all be whole.
    guessed = bool(table.parts) and not all(part.endswith(".parquet") for part in table.parts or ())
    families = {family_of(before, dialect), column.family}
    return guessed and (families <= NUMBERS or families <= TIMES)


def vanished(name: str) -> Outcome:
    outcome = Outcome()
    outcome.fail(Finding("schema", "table_removed", f"The table {name} is gone", advice=_ACCEPT))
    return outcome
