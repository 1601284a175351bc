"""The entries under `tables` in the config: list, edit with a backtest, pause and delete."""

from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tidegauge.config.edit import ConfigText, ConflictError
from tidegauge.config.load import validated
from tidegauge.config.policies import TablePolicy, with_changes
from tidegauge.config.project import Config, matches
from tidegauge.errors import TidegaugeError, redact
from tidegauge.measure.metrics import METRICS
from tidegauge.scheduling import parse_schedule
from tidegauge.store import browse
from tidegauge.web import work
from tidegauge.web.jobs import Job
from tidegauge.web.site import Here, PageNumber, Posted, Site, answer, first, found, page

pages, api = APIRouter(prefix="/policies"), APIRouter(prefix="/policies", tags=["policies"])

_PAGE = 50
_BACKTESTED = 5


class Proposal(BaseModel, extra="forbid", use_attribute_docstrings=True):
    table: str
    """The entry's name or pattern."""
    settings: TablePolicy
    """All of them: one that is left out is removed from the entry."""
    version: str
    """Of the config, as `GET /api/policies` gave it."""


@dataclass
class Preview:
    proposal: Proposal
    tables: list[str]
    """The stored tables that the entry matches."""


@pages.get("")
def policies_page(request: Request, site: Here, search: str = "", p: PageNumber = 1) -> Response:
    try:
        text = site.config_text()
        general = _with_patterns_only(text.config)
    except TidegaugeError as error:
        return page(request, "policies.html", text=None, reason=str(error), schedule=None)
    names = [name for name in text.entries if search.casefold() in name.casefold()]
    shown = names[(p - 1) * _PAGE : p * _PAGE]
    return page(
        request,
        "policies.html",
        text=text,
        search=search,
        policies={n: TablePolicy.of(text.entries[n]) for n in shown},
        inherited={name: _inherited(general, name) for name in shown},
        paging=(p, _PAGE, len(names)),
        schedule=site.schedule,
    )


@pages.get("/edit")
def edit_page(request: Request, site: Here, table: str = "") -> HTMLResponse:
    text = site.config_text()
    if not (table := table.strip()):
        with site.store.reading() as connection:
            tables = browse.list_tables(connection, site.environment(connection))
        return page(request, "policy_new.html", names=sorted(one.name for one in tables))
    if table not in text.entries:
        table = next((n for n in text.entries if "*" not in n and matches(table, n)), table)
    values = TablePolicy.of(text.entries.get(table, {})).model_dump()
    return _form_page(request, site, table, values, text.version)


@pages.post("/edit")
def edit_from_page(request: Request, site: Here, form: Posted) -> Response:
    """The form's three buttons: `preview`, back to `edit`, and `save`."""
    table, version, step = (first(form, name) for name in ("table", "version", "step"))
    values: dict[str, Any] = {name: first(form, name) or None for name in TablePolicy.model_fields}
    values |= {name: form.get(name) for name in ("include_columns", "include_metrics")}
    try:
        if step not in ("preview", "save"):
            return _form_page(request, site, table, values, version)
        proposal = Proposal(table=table, settings=validated(TablePolicy, values), version=version)
        if step == "preview":
            return RedirectResponse(f"/policies/preview/{_preview(site, proposal).id}", 303)
        _save(site, proposal)
    except ConflictError:
        raise
    except TidegaugeError as error:
        return _form_page(request, site, table, values, version, code=400, problems=[str(error)])
    return RedirectResponse(f"/policies?{urlencode({'saved': table})}", 303)


@pages.get("/preview/{job_id}")
def preview_page(request: Request, site: Here, job_id: str) -> HTMLResponse:
    job: Job = found(site.jobs.find(job_id), "backtest")
    proposal = found(getattr(job.context, "proposal", None), "backtest")
    text = site.config_text()
    return page(
        request,
        "policy_preview.html",
        job=job,
        proposal=proposal,
        matched=job.context.tables,
        most=_BACKTESTED,
        values=proposal.settings.model_dump(),
        before=TablePolicy.of(text.entries.get(proposal.table, {})).model_dump(),
        inherited=_inherited(text.config, proposal.table),
        file=text.file.name,
    )


@pages.post("/pause")
def pause_from_page(site: Here, form: Posted) -> Response:
    text, table = _current(site, first(form, "version")), first(form, "table")
    settings = TablePolicy.of(found(text.entries.get(table), "policy"))
    # Resuming must also overrule a pause that a pattern or the defaults give.
    resumed = False if _inherited(text.config, table)["paused"] else None
    settings.paused = True if "paused" in form else resumed
    _save(site, Proposal(table=table, settings=settings, version=text.version))
    return RedirectResponse(f"/policies?{urlencode({'saved': table})}", 303)


@pages.get("/delete")
def delete_page(request: Request, site: Here, table: str) -> HTMLResponse:
    text = site.config_text()
    keys = list(found(text.entries.get(table), "policy"))
    others = [name for name in text.entries if name != table and matches(table, name)]
    return page(request, "policy_delete.html", text=text, table=table, keys=keys, others=others)


@pages.post("/delete")
def delete_from_page(site: Here, form: Posted) -> Response:
    delete_policy(site, first(form, "table"), first(form, "version"))
    return RedirectResponse("/policies", 303)


@api.get("")
def list_policies(site: Here) -> Response:
    """Each entry's own settings, and the `version` of the config that changes must name."""
    text = site.config_text()
    text.config  # noqa: B018 - says what is wrong with it, if anything
    policies = [
        {"table": name, "settings": TablePolicy.of(entry).model_dump(exclude_none=True)}
        for name, entry in text.entries.items()
    ]
    return answer({"version": text.version, "policies": policies})


@api.post("/preview", status_code=202)
def preview_policy(site: Here, proposal: Proposal) -> Response:
    """Starts a backtest of these settings, and saves nothing. Follow it at `/api/jobs/{job_id}`."""
    return answer(_preview(site, proposal), 202)


@api.put("")
def save_policy(site: Here, proposal: Proposal) -> Response:
    """Adds or changes an entry. 409 if the config no longer has that version."""
    return answer({"version": _save(site, proposal).version})


@api.delete("")
def delete_policy(site: Here, table: str, version: str) -> Response:
    """Removes the whole entry. 409 if the config no longer has that version."""
    text = _current(site, version)
    found(text.entries.get(table), "policy")
    return answer({"version": site.save(text.without_entry(table), version).version})


def _current(site: Site, version: str) -> ConfigText:
    text = site.config_text()
    text.require(version)
    return text


def _changed(site: Site, proposal: Proposal) -> tuple[ConfigText, dict[str, Any], Config]:
    if not proposal.table.strip():
        raise HTTPException(400, "Name a table or a pattern.")
    if proposal.settings.schedule:
        parse_schedule(proposal.settings.schedule)
    text = _current(site, proposal.version)
    changes = proposal.settings.changes(text.entries.get(proposal.table, {}))
    return text, changes, with_changes(text.config, proposal.table, changes)


def _save(site: Site, proposal: Proposal) -> ConfigText:
    text, changes, _ = _changed(site, proposal)
    return site.save(text.with_entry(proposal.table, changes), proposal.version)


def _preview(site: Site, proposal: Proposal) -> Job:
    _, changes, _ = _changed(site, proposal)
    names = [table.name for table in _matching(site, proposal.table)]
    tested = names[:_BACKTESTED] or [proposal.table]
    backtest = partial(work.backtest, proposal.table, changes, tested, **site.check_arguments())
    return site.jobs.start(
        f"backtest {proposal.model_dump_json()}", backtest, Preview(proposal, names)
    )


def _matching(site: Site, pattern: str) -> list[browse.TableSummary]:
    with site.store.reading() as connection:
        tables = browse.list_tables(connection, site.environment(connection))
    return [table for table in tables if matches(table.name, pattern)]


def _with_patterns_only(config: Config, but: str = "") -> Config:
    patterns = {name: entry for name, entry in config.tables.items() if "*" in name and name != but}
    return config.model_copy(update={"tables": patterns})


def _inherited(config: Config, table: str) -> dict[str, Any]:
    """What applies where an entry says nothing: the defaults, and the patterns that match it."""
    settings = _with_patterns_only(config, but=table).settings_for(table)
    values = vars(settings) | dict(settings.policy or ())
    shown = {name: values.get(name) for name in TablePolicy.model_fields}
    return {name: redact(v) if isinstance(v, str) else v for name, v in shown.items()}


def _form_page(
    request: Request, site: Site, table: str, values: dict[str, Any], version: str, **context: Any
) -> HTMLResponse:
    text, matching = site.config_text(), _matching(site, table)
    with site.store.reading() as connection:
        described = [browse.find_table(connection, one.id) for one in matching[:_BACKTESTED]]
    columns = [column.name for one in described if one for column in one.columns]
    return page(
        request,
        "policy_edit.html",
        **context,
        table=table,
        values=values,
        version=version,
        is_new=table not in text.entries,
        matched=[one.name for one in matching],
        inherited=_inherited(text.config, table),
        columns=dict.fromkeys([*columns, *(values["include_columns"] or ())]),
        metrics=dict.fromkeys([*METRICS, *(values["include_metrics"] or ())]),
        channels=[route.name for route in text.config.alerts if route.name],
    )
