"""The commands and their flags. Every setting of a config gets a flag of the same name."""

import argparse
import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import compjax
from compjax.cli import inspection, split
from compjax.cli.parser import Parser, add_settings
from compjax.errors import InputError
from compjax.interface.method import Method
from compjax.meta.config import MetaConfig
from compjax.runner import methods
from compjax.runner.derived_configs import evaluation_settings
from compjax.runner.execution.options import ProcessOptions, RunOptions
from compjax.settings import (
    Role,
    Settings,
    from_text,
)

_COMMON = ("out", "seeds", "sweep", "name", "json")  # which `--help` shows for every method


def _add_running(parser: argparse.ArgumentParser, out_help: str) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=out_help)
    add_settings(parser.add_argument_group("running"), RunOptions, RunOptions.names(*Role))
    add_settings(
        parser.add_argument_group("devices and hosts"), ProcessOptions, ProcessOptions.names(*Role)
    )


def _add_by_method(
    parser: argparse.ArgumentParser, flags: dict[Method, tuple[type[Settings], list[str]]]
) -> None:
    """Each method's flags in a group of its own. One that several have stands once, outside."""
    owners = Counter(name for _, names in flags.values() for name in names)
    added: set[str] = set()
    for method, (settings, names) in flags.items():
        group = parser.add_argument_group(f"{method.config.method} runs")
        add_settings(
            group, settings, [name for name in names if owners[name] == 1], show_defaults=False
        )
        shared = [name for name in names if owners[name] > 1 and name not in added]
        add_settings(parser, settings, shared, show_defaults=False)
        added.update(shared)


def _sweep(config: type[Settings], text: str) -> tuple[str, list[Any]]:
    name, equals, values = text.partition("=")
    if not (equals and values):
        raise argparse.ArgumentTypeError(f"expected NAME=V1,V2,..., not {text!r}")
    name, fields = name.replace("-", "_"), {each.name: each for each in dataclasses.fields(config)}
    return name, [from_text(fields[name], x) if name in fields else x for x in values.split(",")]


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="compjax", description="Compositional generalization in JAX.")
    parser.add_argument("--version", action="version", version=f"compjax {compjax.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, usage: str = "", epilog: str | None = None) -> Any:
        usage = f"compjax {name} {usage}[options]"
        return commands.add_parser(
            name, help=text, description=text, prog=f"compjax {name}", usage=usage, epilog=epilog
        )

    demo = command("demo", "Run both methods in a few minutes, with no download.")
    _add_running(demo, "where its runs go (default: runs/demo)")
    demo.show_only(["out"])

    epilog = "[Brackets] give the paper's values, which a preset, a row or a variant may replace."
    out_help = "where the run goes, and resumes from (default: a folder in runs/)"
    json_help = "print the result as one JSON object"
    name_help = "what reports and comparisons call the run"
    for each in methods.every():
        config = each.config
        method = command(config.method, each.summary, epilog=epilog)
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
        for title, names in config.help_groups().items():
            add_settings(method.add_argument_group(title), config, names)
        _add_running(method, out_help)
        method.show_only([*_COMMON, *(config.common or config.names(*Role))])

    family, supports = inspection.FAMILY_SETTINGS, ["train_support", "support_size", "query_size"]
    audit = command("audit", "Measure how much of the test set a family of tasks can reveal.")
    episodes = command("episodes", "Print the episodes that a seed trains on, for other models.")
    splitter = command("split", "Split your own pairs into training and test files.", "FILE ")
    splitter.add_argument(
        "files", nargs="+", metavar="FILE", help="one file of pairs, or two parallel files"
    )
    each_command: list[tuple[Parser, list[str], type[Settings]]] = [
        (audit, family, inspection.AuditOptions),
        (episodes, [*family, *supports], inspection.EpisodeOptions),
        (splitter, split.READING, split.SplitOptions),
    ]
    for own, names, settings in each_command:
        add_settings(own, settings, settings.names(*Role))
        add_settings(own, MetaConfig, names)
    for own in (audit, episodes):
        own.show_only([*MetaConfig.common, "command_words", "target_words", "seed", "json"])
    rules = command("rules", "Print a run's grammar, or the words that it permutes.", "RUN_DIR ")
    rules.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a finished run's --out")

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
    evaluate.show_only([*_COMMON, "test", "metric", "row", "variant", "eval_samples"])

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
