"""The parser. Flags are made from the configs' fields, so that every setting has one."""

import argparse
import dataclasses
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import compjax
from compjax.config import Config, MetaConfig, ProcessOptions, Role, RunOptions, TransferConfig
from compjax.config.fields import Groups, Settings, base_type, flag
from compjax.errors import InputError

_FAMILY = [
    *("row", "split", "train", "test", "header"),
    *("command_words", "target_words", "hold_out", "lexicon"),
]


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
        if typing.get_origin(kind) is Literal:
            options = {"choices": [str(choice) for choice in typing.get_args(kind)]}
        elif kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind == Groups:
            options = {"action": "append", "nargs": "+", "metavar": "WORD"}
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


def _sweep(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        return name.replace("-", "_"), [float(value) for value in values.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=V1,V2,..., not {text!r}") from None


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
    methods: dict[type[Config], str] = {
        MetaConfig: "Meta-train seq2seq on a family of permuted tasks.",
        TransferConfig: "Train with a decoder, and search latents at inference time.",
    }
    for config, text in methods.items():
        method = command(config.method, text, epilog=epilog)
        _add(method, config, config.names(Role.DEFAULTS))
        method.add_argument("--seeds", type=int, metavar="N", help="seeds to run (default: 1)")
        method.add_argument("--first-seed", type=int, metavar="S", help="the first (default: 0)")
        swept = ", ".join(flag(name)[2:] for name in config.names(*Role, traced=True))
        method.add_argument(
            "--sweep",
            type=_sweep,
            action="append",
            metavar="NAME=V1,V2",
            help=f"one result for each value of {swept}; repeat the flag for a grid",
        )
        method.add_argument("--json", action="store_true", help=json_help)
        _add(method.add_argument_group("training"), config, config.names(Role.TRAINING))
        _add(method.add_argument_group("evaluation"), config, config.names(Role.EVALUATION))
        _add_running(method, out_help)

    audit = command("audit", "Measure how much of the test set a family shows in training.")
    _add(audit, MetaConfig, _FAMILY)
    audit.add_argument("--json", action="store_true", help=json_help)

    evaluate = command(
        "evaluate",
        "Score a stored training under other evaluation settings.",
        "RUN_DIR ",
        "Settings that are not given stay as they were in the run.",
    )
    evaluate.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a finished run's --out")
    evaluate.add_argument("--json", action="store_true", help=json_help)
    evaluate.add_argument("--seeds", type=int, metavar="N", help="seeds to score (default: all)")
    evaluate.add_argument("--first-seed", type=int, metavar="S", help="the first of them")
    meta = ["row", "test_support", "mismatched_support"]
    _add(evaluate.add_argument_group("meta runs"), MetaConfig, meta, False)
    transfer = ["variant", *TransferConfig.names(Role.EVALUATION)]
    transfer.remove("eval_samples")
    _add(evaluate.add_argument_group("transfer runs"), TransferConfig, transfer, False)
    evaluate.add_argument("--eval-samples", type=int, metavar="N", help="samples per distribution")
    _add_running(evaluate, "where the new result goes (default: it is only printed)")

    episodes = command("episodes", "Print the episodes that a seed trains on, for other models.")
    _add(episodes, MetaConfig, [*_FAMILY, "train_support", "support_size", "query_size"])
    episodes.add_argument("--episodes", type=int, metavar="N", help="how many (default: 10)")
    episodes.add_argument("--seed", type=int, metavar="S", help="whose (default: 0)")
    episodes.add_argument("--json", action="store_true", help="print one JSON object per episode")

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
    predict.add_argument(
        "--support", type=Path, metavar="FILE", help="meta: pairs that teach the words' meanings"
    )
    predict.add_argument(
        "--components", type=Path, metavar="DIR", help="transfer: save what the decoder recovers"
    )
    predict.add_argument("--json", action="store_true", help="print one JSON object")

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
