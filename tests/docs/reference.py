"""Writes the reference from the code: `python -m tests.docs.reference > docs/reference.md`."""

import dataclasses
import inspect
import json
import re
import typing

import tidegauge
from tidegauge.cli import COMMANDS, app
from tidegauge.config.schema import config_schema
from tidegauge.measure.metrics import ANY, METRICS, SCALARS

HEADING = """\
# Reference

[Commands](#commands) · [Shared options](#shared-options) · [Python](#python) ·
[Config keys](#config-keys) · [Metrics](#metrics)

This page is written from the code by `python -m tests.docs.reference > docs/reference.md`."""

SHARED = {
    "Settings": "What to check",
    "RunFlags": "This run",
    "AlertFlags": "Alerting",
    "DbtFlags": "dbt projects",
    "FileFlags": "Reading files",
    "ReportFlags": "What the report holds",
    "Place": "Which store",
    "Filter": "Which incidents",
    "Bulk": "Acting on incidents",
}
"""A heading for each class of options that several commands take."""


def reference():
    parts = [HEADING, *commands(), *python(), *config(), *metrics()]
    return "\n\n".join(filter(None, parts)) + "\n"


def table(heading, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells) + " |"

    return rows and "\n".join([line(heading), "|---" * len(heading) + "|", *map(line, rows)])


def code(values, between=", "):
    return between.join(f"`{value}`" for value in values)


def link(heading):
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"


def commands():
    yield "## Commands"
    shared = {title: {} for title in SHARED.values()}
    for words, command in walk():
        arguments = command.assemble_argument_collection(parse_docstring=True)
        classes = {a.field_info.name: bare(a.hint) for a in arguments if a.children}
        parents = {id(child): a.field_info.name for a in arguments for child in a.children}
        own, links = [], {}
        for argument in (a for a in arguments if a.show):
            options = classes.get(parents.get(id(argument)))
            if title := options and SHARED.get(definer(options, argument.field_info.name)):
                shared[title][argument.name] = option(argument)
                links[title] = link(title)
            else:
                own.append(option(argument))
        places = [place(a) for a in arguments if a.index is not None and not a.keys]
        yield f"### {' '.join(words)}"
        yield f"`{' '.join(['tidegauge', *words, *places])}`"
        yield inspect.getdoc(command.default_command).partition("\n\nParameters\n")[0]
        yield table(("Argument", "Default", "Meaning"), own)
        yield links and f"It takes these options{' too' * bool(own)}: {', '.join(links.values())}."
    yield "## Shared options"
    for title, options in shared.items():
        yield f"### {title}"
        yield table(("Option", "Default", "Meaning"), list(options.values()))


def walk():
    for name in COMMANDS:
        names = [one for one in app[name] if app[name][one].name[0] == one and one[0] != "-"]
        below = [([name, one], app[name][one]) for one in names]
        if app[name].default_command not in [command.default_command for _, command in below]:
            yield [name], app[name]
        yield from below


def place(argument):
    name = argument.field_info.name.upper() + "…" * argument.is_var_positional()
    return name if argument.required else f"[{name}]"


def bare(hint):
    return next((one for one in typing.get_args(hint) if dataclasses.is_dataclass(one)), hint)


def definer(options, field):
    return next(base.__name__ for base in options.__mro__ if field in inspect.get_annotations(base))


def option(argument):
    default, variables = argument.field_info.default, argument.parameter.env_var
    unset = default in (None, False, "", inspect.Parameter.empty)
    choices = argument.get_choices()
    notes = [
        choices and f"{code(choices)}.",
        argument.parameter.help,
        variables and f"Also from {code(variables)}.",
    ]
    needed = argument.required and argument.name.startswith("-")
    shown = "required" if needed else "" if unset else f"`{default}`"
    return code(argument.names), shown, " ".join(filter(None, notes))


def python():
    yield "## Python"
    named = {name: getattr(tidegauge, name) for name in tidegauge.__all__}
    for name, function in named.items():
        if inspect.isfunction(function):
            yield f"### tidegauge.{name}"
            yield f"`{call(function)}`"
            about, _, arguments = inspect.getdoc(function).partition("\n\nArgs:\n")
            yield about
            yield re.sub(r"(?m)^    (\w+):", r"- `\1`:", arguments).replace(" " * 8, "  ")
    yield "### Results and errors"
    rows = [(f"`{n}`", members(c)) for n, c in named.items() if inspect.isclass(c)]
    yield table(("Class", "Has"), rows)


def call(function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{function.__name__}{inspect.Signature([p for p in plain if p.name != 'self'])}"


def members(kind):
    if not dataclasses.is_dataclass(kind):
        return inspect.getdoc(kind)
    fields = [f.name for f in dataclasses.fields(kind) if f.metadata.get("json", True)]
    public = {name: member for name, member in vars(kind).items() if name[0] != "_"}
    properties = [name for name, member in public.items() if isinstance(member, property)]
    return code([*fields, *properties, *map(call, filter(inspect.isfunction, public.values()))])


def config():
    schema = json.loads(config_schema())
    models = {"The top of the file": schema, **schema["$defs"]}
    first = ["The top of the file", "TableSettings", "Checks", "ColumnSettings", "MetricCheck"]
    yield "## Config keys"
    yield "[The config](config.md) and [rules](rules.md) explain these and show their short forms."
    for name in dict.fromkeys([*first, *models]):
        keys = models[name]["properties"]
        within = (n for n, model in models.items() if model["properties"].keys() < keys.keys())
        base = max(within, key=lambda n: len(models[n]["properties"]), default=None)
        inherited = models[base]["properties"] if base else {}
        rows = [
            (f"`{key}`", kind(value), default(value), value.get("description", ""))
            for key, value in keys.items()
            if value != inherited.get(key)
        ]
        yield f"### {name}"
        yield models[name].get("description")
        yield base and f"It takes the keys of {link(base)}, and these:"
        yield table(("Key", "Value", "Default", "Meaning"), rows)


def kind(value):
    if "$ref" in value:
        return link(value["$ref"].rpartition("/")[2])
    if choices := value.get("enum") or ("const" in value and [value["const"]]):
        return code(choices)
    if "anyOf" in value:
        # Null only unsets a key, and the pattern is that of an environment variable.
        kinds = [kind(v) for v in value["anyOf"] if v.get("type") != "null" and "pattern" not in v]
        return " or ".join(dict.fromkeys(k for k in kinds if f"list of {k}" not in kinds))
    if value.get("type") == "array":
        return f"list of {kind(value['items'])}"
    if isinstance(each := value.get("additionalProperties"), dict):
        return f"map of {kind(each)}"
    words = {"string": "text", "object": "map", None: "any"}
    return value.get("format") or words.get(value.get("type"), value.get("type"))


def default(value):
    shown = value.get("default")
    return "" if shown is None else f"`{shown if isinstance(shown, str) else json.dumps(shown)}`"


def metrics():
    def fits(families):
        general = {ANY: "any", SCALARS: "any but nested"}
        return general.get(families) or ", ".join(sorted(f.name.lower() for f in families))

    yield "## Metrics"
    yield "Every table also has `row_count`. A column's `role` decides what is watched unasked."
    rows = [
        (f"`{m.name}`", m.title, m.unit, fits(m.families), ", ".join(m.usual))
        for m in METRICS.values()
    ]
    yield table(("Metric", "Is", "Unit", "Column types", "Watched for the roles"), rows)


if __name__ == "__main__":
    print(reference(), end="")
