"""The parser. Flags are made from the configs' fields, so that every setting has one."""

import argparse
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import compjax
from compjax import methods
from compjax.errors import InputError
from compjax.runner.configs import evaluation_settings
from compjax.runner.options import ProcessOptions, RunOptions
from compjax.settings import (
    Columns,
    Files,
    Groups,
    Numbers,
    Role,
    Settings,
    base_type,
    choices,
    flag,
    from_text,
)

_SEVERAL = {Files: "FILE", Columns: "COLUMN", Numbers: "N"}


class _Parser(argparse.ArgumentParser):
    """Leaves out flags that were not given, so that rows and presets can fill them in."""

    def __init__(self, **options: Any) -> None:
        # No abbreviations: a later flag would make a script's abbreviation ambiguous.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _add(group: Any, settings: type[Settings], names: Iterable[str], defaults: bool = True) -> None:
    fields = {field.name: field for field in dataclasses.fields(settings)}
    for field in (fields[name] for name in names):
        kind, text = base_type(field), field.metadata["help"]
        options: dict[str, Any]
        if choices(field):
            options = {"choices": list(choices(field))}
        elif field.name == "json":
            options, defaults = {"action": "store_true"}, False
        elif kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind == Groups:
            options = {"action": "append", "nargs": "+", "metavar": "WORD"}
        elif kind in _SEVERAL:
            options = {"nargs": "+", "metavar": _SEVERAL[kind]}
        else:
            name = "PATH" if field.metadata["path"] else {int: "N", float: "X", str: "TEXT"}[kind]
            options = {"type": kind, "metavar": name}
        if defaults and field.default is not None and kind != Groups and "(default" not in text:
            text += f" [{field.default}]"
        group.add_argument(flag(field.name), help=text, **options)


def _add_running(parser: argparse.ArgumentParser, out_help: str) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=out_help)
    _add(parser.add_argument_group("running"), RunOptions, RunOptions.names(*Role))
    _add(
        parser.add_argument_group("devices and hosts"), ProcessOptions, ProcessOptions.names(*Role)
    )


def _add_by_method(
    parser: argparse.ArgumentParser, flags: dict[methods.Method, tuple[type[Settings], list[str]]]
) -> None:
    """Each method's flags in a group of its own. One that several have stands once, outside."""
    owners = Counter(name for _, names in flags.values() for name in names)
    added: set[str] = set()
    for method, (settings, names) in flags.items():
        group = parser.add_argument_group(f"{method.config.method} runs")
        _add(group, settings, [name for name in names if owners[name] == 1], defaults=False)
        shared = [name for name in names if owners[name] > 1 and name not in added]
        _add(parser, settings, shared, defaults=False)
        added.update(shared)


def _sweep(config: type[Settings], text: str) -> tuple[str, list[Any]]:
    name, equals, values = text.partition("=")
    if not (equals and values):
        raise argparse.ArgumentTypeError(f"expected NAME=V1,V2,..., not {text!r}")
    name, fields = name.replace("-", "_"), {each.name: each for each in dataclasses.fields(config)}
    return name, [from_text(fields[name], x) if name in fields else x for x in values.split(",")]


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="compjax", description="Compositional generalization in JAX.")
    parser.add_argument("--version", action="version", version=f"compjax {compjax.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, usage: str = "", epilog: str | None = None) -> Any:
        usage = f"compjax {name} {usage}[options]"
        return commands.add_parser(
            name, help=text, description=text, prog=f"compjax {name}", usage=usage, epilog=epilog
        )

    demo = command("demo", "Run both methods in a few minutes, with no download.")
    _add_running(demo, "where its runs go (default: runs/demo)")

    epilog = "[Brackets] give the paper's values, which a preset, a row or a variant may replace."
    out_help = "where the run goes, and resumes from (default: a folder in runs/)"
    json_help = "print the result as one JSON object"
    name_help = "what reports and comparisons call the run"
    for each in methods.every():
        config = each.config
        method = command(config.method, each.summary, epilog=epilog)
        _add(method, config, config.names(Role.DEFAULTS))
        method.add_argument("--seeds", type=int, metavar="N", help="seeds to run (default: 1)")
        method.add_argument("--first-seed", type=int, metavar="S", help="the first (default: 0)")
        method.add_argument(
            "--sweep",
            type=functools.partial(_sweep, config),
            action="append",
            metavar="NAME=V1,V2",
            help="one result for each value of any setting; repeat the flag for a grid",
        )
        method.add_argument(
            "--start-from",
            dest="start",
            metavar="RUN_DIR",
            help="train a finished run's seeds on, with its settings but for those given",
        )
        method.add_argument("--name", metavar="TEXT", help=name_help)
        method.add_argument("--json", action="store_true", help=json_help)
        _add(method.add_argument_group("training"), config, config.names(Role.TRAINING))
        _add(method.add_argument_group("evaluation"), config, config.names(Role.EVALUATION))
        _add_running(method, out_help)

    for each in methods.every():
        for extra in each.commands:
            own = command(extra.name, extra.summary, "FILE " if extra.files else "")
            if extra.files:
                own.add_argument("files", nargs="+", metavar="FILE", help=extra.files)
            _add(own, each.config, extra.config_flags)
            _add(own, extra.options, extra.options.names(*Role))

    evaluate = command(
        "evaluate",
        "Score a stored training under other evaluation settings.",
        "RUN_DIR ",
        "Settings that are not given stay as they were in the run.",
    )
    evaluate.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a finished run's --out")
    evaluate.add_argument("--json", action="store_true", help=json_help)
    evaluate.add_argument("--name", metavar="TEXT", help=name_help)
    evaluate.add_argument("--seeds", type=int, metavar="N", help="seeds to score (default: all)")
    evaluate.add_argument("--first-seed", type=int, metavar="S", help="the first of them")
    _add_by_method(
        evaluate, {m: (m.config, evaluation_settings(m.config)) for m in methods.every()}
    )
    _add_running(evaluate, "where the new result goes (default: it is only printed)")

    predict = command("predict", "Answer new inputs with a stored run.", "RUN_DIR [INPUT ...] ")
    predict.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a finished run's --out")
    predict.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a quoted command, a compound word, a picture or an .npy file "
        "(default: the lines of standard input)",
    )
    predict.add_argument("--seed", type=int, metavar="S", help="which one (default: the first)")
    options = {m: (m.predict_options, m.predict_options.names(*Role)) for m in methods.every()}
    _add_by_method(predict, options)
    predict.add_argument("--json", action="store_true", help="print one JSON object")

    compare = command(
        "compare",
        "Test whether runs differ in accuracy, counting both seeds and test items.",
        "RUN_DIR RUN_DIR ... ",
    )
    compare.add_argument(
        "run_dirs", nargs="+", type=Path, metavar="RUN_DIR", help="the first is the baseline"
    )
    compare.add_argument("--json", action="store_true", help=json_help)

    report = command("report", "Make one HTML page from stored runs.", "RUN_DIR ... ")
    report.add_argument(
        "run_dirs", nargs="+", type=Path, metavar="RUN_DIR", help="a run, or a folder of runs"
    )
    report.add_argument(
        "--out",
        type=Path,
        metavar="FILE.html",
        help="the page (default: report.html); tables and figures also go to FILE-files/",
    )
    return parser


def parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    flags, rest = make_parser().parse_known_args(arguments)
    # Inputs may follow the options, which argparse allows only in a parser with no subcommands.
    if flags.command == "predict" and rest and not any(word.startswith("--") for word in rest):
        flags.inputs, rest = [*getattr(flags, "inputs", []), *rest], []
    if rest:
        raise InputError(
            f"unrecognized arguments: {' '.join(rest)}. See `compjax {flags.command} --help`."
        )
    return vars(flags)
