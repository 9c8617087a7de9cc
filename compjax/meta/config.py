"""The settings of the meta method, and the rules that fill in their defaults."""

import dataclasses
import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, ClassVar, Literal

from compjax.config import Config, no_effect
from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.datasets.text.folders import find_parts
from compjax.datasets.text.tokenization import Rule, Tokenizer
from compjax.errors import InputError, did_you_mean
from compjax.in_memory import InMemory
from compjax.meta.learners import (
    DEFAULT,
    DEFAULT_FOR_ONE_TASK,
    LEARNERS,
    LearnerSettings,
    ModelSettings,
    best,
    readers_of,
)
from compjax.meta.learners.spec import ONE_TASK, LearnerSpec, SharedSettings
from compjax.meta.paper import ACCURACIES, HARD_ROWS, ROWS, Row
from compjax.meta.tasks.kinds import HoldOut, Support
from compjax.scoring import metrics
from compjax.settings import Columns, Files, Groups, Role, setting

AUTO = (("auto",),)
"""The value of `command_words` or `target_words` that asks for groups to be found from the data.

It cannot clash with a real word "auto", because a group of one word permutes nothing.
"""
NO_WORDS = (("none",),)
GECA_SETTINGS = [
    *("fragment_size", "fragment_limit", "fragment_reach"),
    *("template_length", "generated_pairs", "generated_share"),
]

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "quick": {
        "width": 64,
        "layers": 1,
        "dropout": 0.1,
        "learning_rate": 5e-3,
        "decay_after": 0.75,
    },
}
_SAFE_SUPPORTS = {"train_support": "safe", "test_support": "safe"}
# A benchmark's sentences have so many different words that a safe support serves only one query.
_BENCHMARK_EPISODES = {**_SAFE_SUPPORTS, "query_size": 1, "support_size": 24}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetaConfig(LearnerSettings, Config):
    """Every setting of a meta run. `meta_config` makes one.

    The declared defaults are the paper's, and `defaults_for` overrides them. `learner` is None if
    the user passes a learner object instead of a name, and `dataset` is None for SCAN and for the
    user's own pairs.
    """

    method: ClassVar[str] = "meta"
    naming: ClassVar[tuple[str, ...]] = ("row", "learner", "dataset")
    rescored_with: ClassVar[tuple[str, ...]] = ("test", "header", "columns")
    common: ClassVar[tuple[str, ...]] = (
        *("learner", "row", "preset", "dataset", "split", "train", "test", "dev"),
        *("tokenize", "metric", "episodes"),
    )

    row: Row | None = setting(
        None,
        "a set-up from table 2 or 3 of the meta paper, which sets the words to permute and the "
        "kinds of support",
        Role.DEFAULTS,
    )
    learner: str | None = setting(
        DEFAULT,
        "the model to train. meta-seq2seq is the paper's model, seq2seq, transformer and "
        "pretrained are baselines, and align, fit and grammar are our models. best picks align if "
        "you set a row, permuted words or supports, and grammar otherwise",
        choices=[*LEARNERS, "best"],
    )
    dataset: str | None = setting(
        None,
        f"the benchmark to train and test on (default: scan): {', '.join(SOURCES)}, or a folder "
        "with train, test and perhaps dev files",
    )
    split: str | None = setting("addprim_jump", "a SCAN split, named as in tensorflow-datasets")
    train: Files | str | None = setting(
        None,
        "your own training pairs: one file, or a file of commands and a parallel file of targets",
        path=True,
        in_memory=Iterable,
    )
    test: Files | str | None = setting(None, "your own test pairs", path=True, in_memory=Iterable)
    dev: Files | str | None = setting(
        None, "development pairs, which are scored during training", path=True, in_memory=Iterable
    )
    header: bool | None = setting(
        None,
        "whether the first row of your files is a header (default: yes if it holds column names)",
    )
    columns: Columns | None = setting(
        None,
        "the columns to read from your files: COMMAND TARGET [CASE], as names or as numbers from "
        "1. A case labels a group of test items. a.b is a nested key, and 1+2 joins two columns",
        at_least=2,
        at_most=3,
    )
    tokenize: Rule = setting(
        "whitespace",
        "how to split text into tokens: at spaces, at spaces and punctuation, or into characters",
    )
    lowercase: bool = setting(False, "ignore letter case, in training and in scoring")
    tree_view: bool = setting(
        False,
        "if the targets are logical forms or sorted lists, train on them as trees in the order of "
        "the command, and write the answers back",
    )
    augment: Literal["geca", "stored"] | None = setting(
        None,
        "add training pairs: geca makes them by swapping fragments between lines (Andreas 2020), "
        "and stored keeps those of the run that is resumed or continued",
    )
    fragment_size: int = setting(
        1, "the most tokens in each of a fragment's two pieces", at_least=1, at_most=8
    )
    fragment_limit: int | None = setting(
        None, "swap only pieces that occur at most this often (default: any)", at_least=1
    )
    fragment_reach: int = setting(
        1_000, "the most templates in which each fragment is replaced by others", at_least=1
    )
    template_length: int = setting(
        38, "swap fragments only between pairs that have at most this many tokens", at_least=2
    )
    generated_pairs: int = setting(1_000, "the most pairs that GECA generates", at_least=1)
    generated_share: float = setting(
        0.3, "the share of GECA's pairs among the examples drawn", at_least=0.01, at_most=0.99
    )

    command_words: Groups = setting(
        (("verbs",),),
        "a group of command words that each training task permutes; repeat the flag for another "
        "group. The keywords are verbs (the one-word commands with a one-token target), all and "
        "none, and auto by itself finds groups in the training data. Write word:all for a real "
        "word that is spelled like a keyword",
    )
    target_words: Groups = setting(
        (("verbs",),), "a group of target tokens to permute, given like --command-words"
    )
    hold_out: HoldOut = setting(
        "meaning",
        "the tasks to keep out of training: every task that leaves each word its real meaning, "
        "only the task that renames nothing, or none",
    )
    lexicon: str | None = setting(
        None,
        "a file that gives on each line a command word and the target token that it means "
        "(default: found from the training data)",
        path=True,
    )
    train_support: Literal["uniform", "safe"] = setting(
        "uniform",
        "how to draw the support, which is the solved examples that the model reads: uniform "
        "draws random training lines, and safe also makes sure that they contain every word of "
        "the queries",
    )
    support_size: int = setting(
        20, "the number of examples in a uniform or safe support", at_least=1, at_most=4_096
    )
    query_size: int = setting(
        20,
        "the number of queries, the commands to translate, in an episode",
        at_least=1,
        at_most=4_096,
    )

    episodes: int = setting(
        10_000, "the length of training, in episodes (batches of examples)", at_least=1
    )
    tasks_per_step: int = setting(
        1, "the number of episodes that one update averages over", at_least=1, at_most=4_096
    )
    learning_rate: float = setting(1e-3, "Adam's learning rate")
    decay_after: float = setting(
        0.5, "the fraction of training after which the learning rate drops", at_most=1
    )
    decay: float = setting(
        0.1, "the factor that multiplies the learning rate after --decay-after", at_most=1
    )
    clip_norm: float = setting(
        50.0, "the global norm at which gradients are clipped", at_least=1e-6
    )
    dev_checks: int = setting(
        10, "how many times training scores the development set", at_least=1, at_most=200
    )
    keep_best: bool = setting(False, "end with the weights that did best on the development set")

    metric: str | None = setting(
        None,
        "how to decide whether an answer is right: exact, recogs, slog, okapi, conjuncts (which "
        "ignores the order of clauses and the names of variables), or your own module:function "
        "(default: the benchmark's official metric, or else exact)",
        Role.EVALUATION,
    )
    test_support: Support = setting(
        "primitives",
        "how to draw the support at test time: as for --train-support, or primitives for all the "
        "one-word training examples",
        Role.EVALUATION,
    )
    mismatched_support: bool = setting(
        False,
        "as a control, pair the commands of each test support with the wrong targets",
        Role.EVALUATION,
    )
    eval_samples: int | None = setting(
        None,
        "the number of queries to score for train accuracy, and for test accuracy (default: 2,000, "
        "or 256 with --model, and the whole test set)",
        Role.EVALUATION,
        at_least=1,
    )

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return super().check(expand_dataset(values))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner == "best":
            object.__setattr__(self, "learner", best({"memory": self.memory}))
        if self.dataset == "scan":
            object.__setattr__(self, "dataset", None)
        if self.dataset not in (None, *SOURCES):
            raise InputError(f"There is no benchmark {self.dataset!r}.")
        object.__setattr__(self, "metric", self.metric or self.official_metric)
        metrics.check_name(str(self.metric))
        self._check_learner()
        self._check_data_settings()

    def _check_learner(self) -> None:
        if not self.memory and self.learner not in (*readers_of("memory"), None):
            raise InputError(no_effect("no_memory", _learners_with("memory")))
        self.spec.check(self)
        permutes = (self.command_words, self.target_words) != (NO_WORDS, NO_WORDS)
        if self.spec.has_one_task_only and (self.memory or permutes):
            raise InputError(
                f"--learner {self.learner} reads no support, so it takes no family of tasks. Leave "
                "out --command-words, --target-words and --memory."
            )

    def _check_data_settings(self) -> None:
        sources = [source for source in (self.dataset, self.split, self.train) if source]
        if (self.train is not None and self.test is None) or not sources:
            raise InputError("--train and --test go together, so give both of them.")
        if len(sources) > 1:
            raise InputError(
                "Give only one source of data: either --split, or --train with --test, or a "
                "--dataset other than scan."
            )
        if self.dataset and self.row:
            raise InputError(
                f"--row permutes SCAN's words, so it cannot be used with {self.dataset}."
            )
        if self.keep_best and not self.has_dev:
            raise InputError("--keep-best needs a development set: pass --dev.")

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the defaults for the given settings. Each layer overrides those before it."""
        row = given.get("row", "")
        is_benchmark = given.get("dataset") in SOURCES
        has_family = any(given.get(name) for name in ("row", "command_words", "target_words"))
        finds_groups = AUTO in (given.get("command_words"), given.get("target_words"))
        learner = _choose_learner(given, has_one_task=is_benchmark and not has_family)
        never_reads_support = not learner.defaults.get("memory", True)
        is_supervised = never_reads_support or (learner.is_baseline and not has_family)

        # 1. The preset sets the sizes, and the row sets the permuted words and the supports.
        defaults = PRESETS[given["preset"]] | ROWS.get(row, {})
        # 2. The learner says how long it trains on such tasks.
        if given["preset"] == "quick":
            defaults["episodes"] = _quick_episodes(learner, row, finds_groups)
        defaults |= learner.row_defaults.get(row, {})
        # 3. Other data replaces SCAN's split. A benchmark permutes words only on request.
        if is_benchmark or given.get("train") or given.get("test"):
            defaults["split"] = None
        if is_benchmark:
            defaults |= {"learner": learner.name, **ONE_TASK}
            if has_family:
                defaults["hold_out"] = cls.hold_out
            if not is_supervised:
                defaults |= _BENCHMARK_EPISODES
        # 4. Groups found from the data get safe supports, because a support of primitives cannot
        # teach a word that never appears as a one-word example.
        if finds_groups:
            defaults |= _SAFE_SUPPORTS
        # 5. Ordinary supervised learning permutes nothing, and reads no support.
        if is_supervised:
            defaults |= {"memory": False, **ONE_TASK}
        # 6. The learner's own defaults come last.
        defaults |= learner.defaults
        return defaults | dict(learner.defaults_for(given, is_supervised))

    @classmethod
    def help_groups(cls) -> dict[str, list[str]]:
        groups = {title: names.split() for title, names in _HELP_GROUPS.items()}
        for name in LearnerSettings.names(*Role):
            is_shared = name in SharedSettings.names(*Role)
            title = "all learners without a pretrained model" if is_shared else _learners_with(name)
            groups.setdefault(title, []).append(name)
        return groups

    def unused(self) -> dict[str, str]:
        unused = {
            name: _learners_with(name)
            for name in LearnerSettings.names(*Role)
            if self.learner and not self.spec.reads(name)
        } | self.spec.unused(self)
        files = [
            x for x in (self.train, self.test, self.dev) if x and not InMemory.is_placeholder(x)
        ]
        has_columns = any(isinstance(file, str) for file in files)  # Parallel files have none.
        reads_support = self.memory or self.learner is None
        for is_used, names, applies_to in [
            (self.augment == "geca", GECA_SETTINGS, "--augment geca"),
            (self.has_dev, ["dev_checks"], "a run with a development set, from --dev or --dataset"),
            (files, ["header"], "files of your own"),
            (has_columns, ["columns"], "files that have columns"),
            (
                self.hold_out == "meaning" or self.finds_groups,
                ["lexicon"],
                "--hold-out meaning, and to groups of words that the keyword auto finds",
            ),
            (
                reads_support,
                ["test_support", "mismatched_support"],
                f"a learner that reads a support, and in this run {self.learner} reads none",
            ),
            (
                reads_support or self.support_loss,
                # With a pretrained model, the size of the support still shapes the random draws.
                ["train_support"] if self.model else ["train_support", "support_size"],
                "a learner that reads a support or trains on it",
            ),
        ]:
            if not is_used:
                unused |= dict.fromkeys(names, applies_to)
        return unused

    def check_kept(self, given: Mapping[str, Any]) -> None:
        # A learner whose own defaults name the permuted words would override those of the row.
        if self.row and "command_words" in self.spec.defaults:
            raise InputError(
                f"--row has no effect here: it chooses words to permute, and --learner "
                f"{self.learner} permutes none. It applies only to the other learners. To train "
                "the paper's model on a row without letting it read the support, pass --no-memory."
            )

    def check_stored(self, changed: Collection[str]) -> None:
        if "metric" not in changed:
            metrics.check_stored(str(self.metric))

    def changed_settings(self) -> dict[str, Any]:
        # The metric's default depends on the data set, and so differs from the declared default.
        changed = super().changed_settings() | {"metric": self.metric}
        if self.metric == self.official_metric:
            del changed["metric"]
        return changed

    @property
    def training(self) -> dict[str, Any]:
        """The settings that decide the weights.

        They include the metric if it scores a development set, or helps to select a notation.
        """
        uses_metric = self.has_dev or self.tree_view
        return super().training | ({"metric": self.metric} if uses_metric else {})

    @property
    def spec(self) -> LearnerSpec:
        """The named learner's spec. A learner of the user's own gets the default learner's."""
        return LEARNERS[self.learner or DEFAULT]

    @property
    def has_dev(self) -> bool:
        """Whether the run has a development set. Every benchmark except SCAN comes with one."""
        return bool(self.dev or self.dataset)

    @property
    def writes_new_words(self) -> bool:
        """Whether an answer may have words that no training target has."""
        return (self.copy and "copy" not in self.unused()) or self.model is not None

    @property
    def finds_groups(self) -> bool:
        """Whether some groups of permuted words are to be found from the training lines."""
        return AUTO in (self.command_words, self.target_words)

    @property
    def official_metric(self) -> str:
        """The benchmark's official metric, or exact match for any other data."""
        return SOURCES[self.dataset].metric if self.dataset else "exact"

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenize, self.lowercase)

    @property
    def open_settings(self) -> set[str]:
        """The settings that the data may decide, because no user, row or learner has set them."""
        if self.given is None:
            return set()
        implied = {*self.spec.defaults, *ROWS.get(self.row or "", {})}
        return set(self.names(*Role)) - self.given.keys() - implied

    @property
    def steps(self) -> int:
        """The number of updates in a whole training."""
        return math.ceil(self.episodes / self.tasks_per_step)

    def displaced_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        if not expand_dataset(changes).keys() & {"train", "split"}:
            return {}
        return dict.fromkeys(["dataset", "split", "train", "test"])

    def implied_by(self, name: str, value: Any) -> dict[str, Any]:
        return self.check(ROWS[value]) if name == "row" else {}

    @property
    def title(self) -> str:
        data = self.dataset or self.split or file_names(self.train)
        words = [self.approach, data, self.row and f"row {self.row}", f"metric {self.metric}"]
        return ", ".join(filter(None, words))

    @property
    def approach(self) -> str:
        added = "stored pairs" if self.augment == "stored" else self.augment
        model = self.model and PurePath(self.model).name + f" (LoRA {self.lora})" * bool(self.lora)
        learner = None if self.spec.settings is ModelSettings else self.learner
        return " + ".join(filter(None, [learner, model, added]))

    @property
    def data_title(self) -> str:
        files = file_names(self.test, short=True)
        if self.train:
            files = f"{file_names(self.train, short=True)} to {files}"
        words = [self.dataset or self.split, files, self.row and f"row {self.row}"]
        if self.metric != self.official_metric:
            words.append(f"metric {self.metric}")
        return ", ".join(filter(None, words))

    @property
    def label(self) -> str:
        return "-".join(filter(None, ["meta", self.dataset, self.row, self.preset]))

    @property
    def paper(self) -> dict[str, float]:
        """The paper's accuracies for this config's row, or nothing if they are not comparable.

        The config may differ from the paper in the size of the model, the length of training, and
        whether it holds out by `meaning` or by `identity`.
        """
        free = ("width", "layers", "episodes", "tasks_per_step", "eval_samples", "hold_out")
        if not self.row or self.hold_out == "none" or self.differs_from_presets(free, row=self.row):
            return {}
        return dict(zip(["train_accuracy", "test_accuracy"], ACCURACIES[self.row], strict=True))


_HELP_GROUPS = {
    "what to run": "learner row preset",
    "data": "dataset split train test dev header columns tokenize lowercase tree_view",
    "data augmentation": f"augment {' '.join(GECA_SETTINGS)}",
    "tasks and supports": (
        "command_words target_words hold_out lexicon train_support support_size query_size"
    ),
    "training": (
        "episodes tasks_per_step learning_rate decay_after decay clip_norm dev_checks keep_best "
        "matmul_precision"
    ),
    "evaluation": "metric test_support mismatched_support eval_samples",
}


def expand_dataset(values: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces a `dataset` that is a folder by the folder's files, as `train`, `test` and `dev`.

    A file that is given by itself replaces the folder's file of that kind.
    """
    dataset, names = values.get("dataset"), ["scan", *SOURCES]
    if not isinstance(dataset, str | os.PathLike) or dataset in names:
        return dict(values)
    if not (folder := Path(dataset).expanduser()).is_dir():
        raise InputError(
            f"--dataset must be a folder or one of {', '.join(names)}, not {str(dataset)!r}."
            f"{did_you_mean(str(dataset), names)}"
        )
    given = {name: value for name, value in values.items() if value is not None}
    return {**values, **find_parts(folder), **given, "dataset": None}


def _choose_learner(given: Mapping[str, Any], has_one_task: bool) -> LearnerSpec:
    """Returns the spec of the learner that the user named, or else that of the default learner."""
    name = given.get("learner") or (DEFAULT_FOR_ONE_TASK if has_one_task else DEFAULT)
    return LEARNERS[best(given) if name == "best" else name]


def _quick_episodes(learner: LearnerSpec, row: str | None, finds_groups: bool) -> int:
    """Returns the length of a learner's training under the preset `quick`."""
    lengths = learner.quick_episodes
    if row in HARD_ROWS:
        return lengths.hard_rows
    return lengths.found_groups if finds_groups else lengths.usual


def _learners_with(name: str) -> str:
    """Names the learners that read a setting, in the form "--learner a or b"."""
    return f"--learner {' or '.join(readers_of(name))}"


def file_names(files: Sequence[str] | str | None, short: bool = False) -> str:
    """Joins the paths of a setting's files with "and". `short` leaves out their folders."""
    paths = [files] if isinstance(files, str) else files or ()
    return " and ".join(PurePath(path).name if short else path for path in paths)


def meta_config(**settings: Any) -> MetaConfig:
    """Returns the config of a meta run, from settings named like the flags of `compjax meta`.

    The preset (`quick` unless given), the row and the learner fill in defaults, in that order. Any
    setting that you give overrides them. If you train on your own pairs, defaults that do not suit
    them are adjusted when the pairs are read, and the run's result holds the settings that were
    used.

    Args:
        **settings: Any setting of the data, the tasks, the learner, training or evaluation that
            `compjax meta --help-all` lists, with `_` in place of `-`. These include `row` and
            `preset`.

    Examples:
        >>> import compjax
        >>> config = compjax.meta_config(row="B", preset="paper", episodes=500)
        >>> config.command_words, config.width, config.episodes
        ((('walk', 'run', 'look'),), 200, 500)
    """
    return MetaConfig.resolve(**settings)
