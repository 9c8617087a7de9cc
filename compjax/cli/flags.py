"""Declares the commands and their flags. Every setting of a config gets a flag of the same name."""

import argparse
import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import compjax
from compjax.cli.audit import AuditOptions
from compjax.cli.episodes import EpisodeOptions
from compjax.cli.parser import Parser, add_settings
from compjax.cli.split import READING_SETTINGS, SplitOptions
from compjax.config import Config
from compjax.errors import InputError
from compjax.external.config import ExportConfig, ScoreConfig
from compjax.interface.method import Method
from compjax.meta.config import GECA_SETTINGS, MetaConfig
from compjax.runner import methods
from compjax.runner.derived_configs import evaluation_settings
from compjax.runner.execution.options import ProcessOptions, RunOptions
from compjax.settings import Role, Settings, flag, from_text

# `--help` shows these flags for every method.
_COMMON = ("out", "seeds", "sweep", "name", "json")
# These settings of the meta method decide its data and its task family.
_FAMILY_SETTINGS = [
    *("row", "dataset", "split", "augment", *GECA_SETTINGS, "train", "test", "header", "columns"),
    *("command_words", "target_words", "hold_out", "lexicon", "tokenize", "lowercase"),
]
_SUPPORT_SETTINGS = ["train_support", "support_size", "query_size"]
# `export --help` and `score --help` show these ways to name a data set.
_DATA_SETTINGS = ("dataset", "split", "train", "test", "part", "task", "data")

_BRACKETS = "A value in [brackets] is the flag's default."


def _add_command(
    commands: Any, name: str, summary: str, details: str = "", usage: str = "", epilog: str = ""
) -> Parser:
    """Adds a command. `compjax --help` lists its summary, and its own help adds the details."""
    parser: Parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary} {details}",
        prog=f"compjax {name}",
        usage=" ".join(filter(None, ["compjax", name, usage, "[options]"])),
        epilog=epilog or None,
    )
    return parser


def _add_run_dir(parser: Parser) -> None:
    parser.add_argument(
        "run_dir", type=Path, metavar="RUN_DIR", help="the folder of a finished run (its --out)"
    )


def _add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def _add_name(parser: Parser) -> None:
    parser.add_argument("--name", metavar="TEXT", help="the run's name in reports and comparisons")


def _add_running(parser: Parser, out_help: str) -> None:
    """Adds `--out`, and the flags that decide how a run is carried out but not its result."""
    parser.add_argument("--out", type=Path, metavar="DIR", help=out_help)
    add_settings(parser.add_argument_group("running"), RunOptions, RunOptions.names(*Role))
    add_settings(
        parser.add_argument_group("devices and hosts"), ProcessOptions, ProcessOptions.names(*Role)
    )


def _add_by_method(parser: Parser, flags: dict[Method, tuple[type[Settings], list[str]]]) -> None:
    """Adds a group of flags for each method. A flag that several share goes outside the groups."""
    uses = Counter(name for _, names in flags.values() for name in names)
    added: set[str] = set()
    for method, (settings, names) in flags.items():
        group = parser.add_argument_group(f"for {method.config.method} runs")
        unique = [name for name in names if uses[name] == 1]
        add_settings(group, settings, unique, show_defaults=False)
        shared = [name for name in names if uses[name] > 1 and name not in added]
        add_settings(parser, settings, shared, show_defaults=False)
        added.update(shared)


def _parse_sweep(config: type[Settings], text: str) -> tuple[str, list[Any]]:
    """Parses `NAME=V1,V2`. An unknown name is passed on, for `sweep` to refuse with a hint."""
    name, _, values = text.partition("=")
    if not values:
        raise argparse.ArgumentTypeError(f"expected NAME=V1,V2,..., not {text!r}")
    name = name.replace("-", "_")
    fields = {field.name: field for field in dataclasses.fields(config)}
    return name, [from_text(fields[name], x) if name in fields else x for x in values.split(",")]


def _add_demo(commands: Any) -> None:
    parser = _add_command(
        commands,
        "demo",
        "See both methods at work in a few minutes, with no download.",
        "For each of the two papers that compjax follows, it trains the paper's method on a "
        "problem where that method struggles, and then compjax's own method on the same problem. "
        "It prints accuracies and example predictions, and writes an HTML report.",
    )
    _add_running(parser, "the folder for the runs and the report (default: runs/demo)")
    parser.show_only(["out"])


def _add_method(commands: Any, method: Method) -> None:
    """Adds the command that trains and scores a method."""
    config = method.config
    epilog = f"{_BRACKETS} If it lists two, you get the quick one unless you pass --preset paper."
    if config.naming:
        epilog += f" Some defaults change with {' or '.join(map(flag, config.naming))}."
    parser = _add_command(commands, config.method, method.summary, epilog=epilog)
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="the number of random seeds to train [1]"
    )
    parser.add_argument(
        "--first-seed", type=int, metavar="S", help="the number of the first seed [0]"
    )
    parser.add_argument(
        "--sweep",
        type=functools.partial(_parse_sweep, config),
        action="append",
        metavar="NAME=V1,V2",
        help="run once for each value of the setting NAME; repeat the flag for a grid",
    )
    parser.add_argument(
        "--start-from",
        dest="start",
        metavar="RUN_DIR",
        help="continue training from a finished run's weights, with its seeds and settings, "
        "except for those that you give",
    )
    _add_name(parser)
    _add_json(parser)
    for title, names in config.help_groups().items():
        add_settings(parser.add_argument_group(title), config, names)
    _add_running(
        parser, "the folder that stores the run, and from which it resumes (default: inside runs/)"
    )
    parser.show_only([*_COMMON, *(config.common or config.names(*Role))])


def _add_evaluate(commands: Any) -> None:
    parser = _add_command(
        commands,
        "evaluate",
        "Score a finished run again, with other evaluation settings.",
        "It uses the stored weights, and trains nothing.",
        usage="RUN_DIR",
        epilog="A setting that you do not give keeps the value that it had in the run.",
    )
    _add_run_dir(parser)
    _add_json(parser)
    _add_name(parser)
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="the number of seeds to score (default: all)"
    )
    parser.add_argument("--first-seed", type=int, metavar="S", help="the first seed to score")
    _add_by_method(parser, {m: (m.config, evaluation_settings(m.config)) for m in methods.every()})
    _add_running(parser, "the folder for the new result (default: only print it)")
    parser.show_only([*_COMMON, "test", "metric", "row", "variant", "eval_samples"])


def _add_predict(commands: Any) -> None:
    parser = _add_command(
        commands,
        "predict",
        "Print a finished run's predictions for new inputs.",
        usage="RUN_DIR [INPUT ...]",
    )
    _add_run_dir(parser)
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help='for a meta run, a quoted command such as "jump twice"; for a transfer run, a '
        "compound word such as marchmay, an image file or an .npy file (default: read one input "
        "per line from standard input)",
    )
    parser.add_argument(
        "--seed", type=int, metavar="S", help="the seed whose weights to use (default: the first)"
    )
    options = {m: (m.predict_options, m.predict_options.names(*Role)) for m in methods.every()}
    _add_by_method(parser, options)
    _add_json(parser)


def _add_export(commands: Any) -> None:
    parser = _add_command(
        commands,
        "export",
        "Write a data set as JSON Lines, for any other model.",
        "Each line has an item's id, input and target, and with --shots a prompt with solved "
        "examples. The default data is SCAN's split addprim_jump.",
        usage="--out FILE.jsonl",
        epilog=_BRACKETS,
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.jsonl", help="the file to write"
    )
    add_settings(parser, ExportConfig, _own_settings(ExportConfig))
    parser.show_only([*_DATA_SETTINGS, "out", "eval_samples", "shots", "permute", "seed"])


def _add_score(commands: Any) -> None:
    parser = _add_command(
        commands,
        "score",
        "Score the answers of any other model, as a run.",
        "The run has the accuracy by case and by length, and works in compare and report.",
        usage="FILE ...",
        epilog=_BRACKETS,
    )
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="one file of answers for each seed: a line for each test item, JSON Lines with "
        "prediction and either id or input, a TSV or CSV table, or fairseq's output",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for the run (default: only print it)"
    )
    _add_name(parser)
    _add_json(parser)
    parser.add_argument(
        "--columns",
        nargs="+",
        metavar="COLUMN",
        help="the columns of a table of answers, as names or as numbers from 1: PREDICTION, or "
        "INPUT PREDICTION, or INPUT TARGET PREDICTION, which needs no --test. An id may stand for "
        "the input. If the answers are not in a table, these are the test file's columns",
    )
    parser.add_argument(
        "--test-columns",
        nargs="+",
        metavar="COLUMN",
        help="the columns of the test file: COMMAND TARGET [CASE]",
    )
    names = [x for x in _own_settings(ScoreConfig) if x not in ("columns", "answers")]
    add_settings(parser, ScoreConfig, names)
    parser.show_only([*_DATA_SETTINGS, *_COMMON, "columns", "metric", "tokenize", "lowercase"])


def _own_settings(config: type[Config]) -> list[str]:
    """Lists a config's settings, without those about training that every config inherits."""
    return [name for name in config.names(*Role) if name not in Config.names(*Role)]


def _add_compare(commands: Any) -> None:
    parser = _add_command(
        commands,
        "compare",
        "Test whether runs differ in test accuracy.",
        "It gives each run's difference from the first run, with a 95% confidence interval and a "
        "p-value that allow for variation over both seeds and test items.",
        usage="RUN_DIR RUN_DIR ...",
    )
    parser.add_argument(
        "run_dirs",
        nargs="+",
        type=Path,
        metavar="RUN_DIR",
        help="the folders of finished runs with the same test set; the first is the baseline",
    )
    _add_json(parser)


def _add_report(commands: Any) -> None:
    parser = _add_command(
        commands,
        "report",
        "Write an HTML page of tables and figures about runs.",
        usage="RUN_DIR ...",
    )
    parser.add_argument(
        "run_dirs",
        nargs="+",
        type=Path,
        metavar="RUN_DIR",
        help="the folder of a finished run, or a folder that contains runs at any depth",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE.html",
        help="the page to write (default: report.html); each table and figure is also saved in "
        "the folder FILE-files/",
    )
    parser.add_argument(
        "--baseline",
        metavar="RUN",
        help="the folder or the name of the run from which differences are measured (default: the "
        "first run on each test set)",
    )


def _add_split(commands: Any) -> None:
    parser = _add_command(
        commands,
        "split",
        "Split your own pairs into training and test files.",
        "A pair is an input sequence (the command) with its output sequence (the target). The "
        "output also says how much the training and test sets differ.",
        usage="FILE --by TEXT --out PATH",
        epilog=_BRACKETS,
    )
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="one file of pairs, or a file of commands followed by a parallel file of targets",
    )
    add_settings(parser, SplitOptions, SplitOptions.names(*Role))
    add_settings(parser, MetaConfig, READING_SETTINGS)


def _add_meta_tools(commands: Any) -> None:
    """Adds the commands `audit`, `episodes` and `rules`, which serve only the meta method."""
    audit = _add_command(
        commands,
        "audit",
        "Measure how much of the test set meta training could reveal.",
        "The meta method permutes words, which can turn a training example into a test example. "
        "The audit finds the share of test examples that can arise this way. It trains nothing.",
        epilog=_BRACKETS,
    )
    add_settings(audit, AuditOptions, AuditOptions.names(*Role))
    add_settings(audit, MetaConfig, _FAMILY_SETTINGS)
    episodes = _add_command(
        commands,
        "episodes",
        "Print the meta method's training episodes as text.",
        "An episode is a few solved examples (the support) and a few to solve (the queries), all "
        "with the same words permuted. You can use them to train other models.",
        epilog=_BRACKETS,
    )
    add_settings(episodes, EpisodeOptions, EpisodeOptions.names(*Role))
    add_settings(episodes, MetaConfig, [*_FAMILY_SETTINGS, *_SUPPORT_SETTINGS])
    for parser in (audit, episodes):
        parser.show_only([*MetaConfig.common, "command_words", "target_words", "seed", "json"])
    rules = _add_command(
        commands,
        "rules",
        "Print the grammar that a meta run induced.",
        "If the run has no grammar, it prints the groups of words that training permutes.",
        usage="RUN_DIR",
    )
    _add_run_dir(rules)
    explain = _add_command(
        commands,
        "explain",
        "Say what the grammar lacked for each wrong answer of a run.",
        "It also lists the training lines that the grammar took for mistakes.",
        usage="RUN_DIR",
    )
    _add_run_dir(explain)
    explain.add_argument(
        "--seed", type=int, metavar="S", help="the seed to explain (default: the first)"
    )
    _add_json(explain)


def make_parser() -> argparse.ArgumentParser:
    """Returns the parser of the whole command line, with a command for each registered method."""
    parser = Parser(
        prog="compjax",
        description="Train and test models on compositional generalization: handling new "
        "combinations of familiar parts. The meta method is for sequence-to-sequence problems, and "
        "the transfer method is for classification.",
        epilog="Start with `compjax demo`. `compjax COMMAND --help` lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"compjax {compjax.__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    _add_demo(commands)
    for method in methods.every():
        _add_method(commands, method)
    _add_evaluate(commands)
    _add_predict(commands)
    _add_export(commands)
    _add_score(commands)
    _add_compare(commands)
    _add_report(commands)
    _add_split(commands)
    _add_meta_tools(commands)
    return parser


def parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    """Returns the flags that were given, and the name of the command as `command`."""
    flags, rest = make_parser().parse_known_args(arguments)
    # The inputs of `predict` may follow its options. argparse supports that only in a parser
    # without subcommands, so here such inputs arrive as unrecognized arguments.
    if flags.command == "predict" and rest and not any(word.startswith("--") for word in rest):
        flags.inputs, rest = [*getattr(flags, "inputs", []), *rest], []
    if rest:
        raise InputError(
            f"unrecognized arguments: {' '.join(rest)}. See `compjax {flags.command} --help`."
        )
    return vars(flags)
