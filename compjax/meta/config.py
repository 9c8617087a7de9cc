"""Settings, rows and presets of meta seq2seq."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, ClassVar, Literal

from compjax.config import Config, no_effect
from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.datasets.text.tokenization import Rule, Tokenizer
from compjax.errors import InputError
from compjax.in_memory import InMemory
from compjax.meta import learners
from compjax.meta.learners import DEFAULT, LEARNERS, LearnerSettings, best, readers_of
from compjax.meta.learners.spec import ONE_TASK, LearnerSpec
from compjax.meta.paper import ACCURACIES, HARD_ROWS, ROWS, Row
from compjax.meta.tasks.kinds import HoldOut, Support
from compjax.scoring import metrics
from compjax.settings import Columns, Files, Groups, Role, setting

AUTO = (("auto",),)
"""Groups that are to be found from the data. As a word, it would be alone in its group, so no
family that can be spelled out is lost to it."""
NO_WORDS = (("none",),)

_WORDS = (
    "words, or verbs, all or none; repeat the flag for another group; word:all is the word itself; "
    "auto, alone, finds the groups in the training data"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetaConfig(LearnerSettings, Config):
    """Every setting of a meta run. `meta_config` makes one; the defaults here are the paper's."""

    method: ClassVar[str] = "meta"
    naming: ClassVar[tuple[str, ...]] = ("row", "learner", "dataset")
    rescored_with: ClassVar[tuple[str, ...]] = ("test", "header", "columns")
    common: ClassVar[tuple[str, ...]] = (
        *("learner", "row", "preset", "dataset", "split", "train", "test", "dev"),
        *("tokenize", "metric", "episodes"),
    )

    row: Row | None = setting(None, "a row of the paper's table 2 or 3", Role.DEFAULTS)
    learner: str | None = setting(
        DEFAULT,
        "the paper's; the baselines seq2seq and transformer, with no permutations; or our align, "
        "fit and grammar. best is align for a row, a family or supports, and else grammar",
        choices=[*LEARNERS, "best"],
    )
    dataset: str | None = setting(
        None,
        "a benchmark, tested on its generalization set (default: scan)",
        choices=["scan", *SOURCES],
    )
    split: str | None = setting("addprim_jump", "a SCAN split, named as in tensorflow-datasets")
    train: Files | str | None = setting(
        None,
        "your own training pairs: one file, or parallel ones of commands and targets",
        path=True,
        in_memory=Iterable,
    )
    test: Files | str | None = setting(None, "your own test pairs", path=True, in_memory=Iterable)
    dev: Files | str | None = setting(
        None, "development pairs, which are scored during training", path=True, in_memory=Iterable
    )
    header: bool | None = setting(
        None, "whether their first row is a header (default: if it holds column names)"
    )
    columns: Columns | None = setting(
        None,
        "which to read: COMMAND TARGET [CASE], as names or numbers from 1; a.b is a nested key, "
        "and 1+2 joins two columns",
    )
    tokenize: Rule = setting(
        "whitespace", "cut text at spaces; also around punctuation; or into single characters"
    )
    lowercase: bool = setting(False, "ignore letter case, in training and in scoring")
    augment: Literal["geca"] | None = setting(None, "add up to as many recombined training pairs")
    fragment_size: int = setting(1, "geca: the most words in a fragment", at_least=1, at_most=8)

    command_words: Groups = setting((("verbs",),), f"permuted in commands: {_WORDS}")
    target_words: Groups = setting((("verbs",),), "permuted in targets, given in the same way")
    hold_out: HoldOut = setting(
        "meaning",
        "never train on tasks that keep every word's meaning, on the identity, or on none",
    )
    lexicon: str | None = setting(
        None,
        "a file with a word and its token on each line (default: found from the data)",
        path=True,
    )
    train_support: Literal["uniform", "safe"] = setting("uniform", "supports in training")
    support_size: int = setting(
        20, "examples in a uniform or safe support", at_least=1, at_most=4_096
    )
    query_size: int = setting(20, "queries in an episode", at_least=1, at_most=4_096)

    episodes: int = setting(10_000, "training episodes", at_least=1)
    tasks_per_step: int = setting(1, "episodes averaged in one update", at_least=1, at_most=4_096)
    learning_rate: float = setting(1e-3, "Adam's learning rate")
    decay_after: float = setting(0.5, "share of the episodes at the full rate", at_most=1)
    decay: float = setting(0.1, "factor on the rate after that", at_most=1)
    clip_norm: float = setting(50.0, "largest gradient norm", at_least=1e-6)
    dev_checks: int = setting(
        10, "times that the development set is scored", at_least=1, at_most=200
    )
    keep_best: bool = setting(False, "end with the weights that did best on the development set")

    metric: str | None = setting(
        None,
        "when an answer is right: exact, recogs, slog, conjuncts (clauses in any order, variables "
        "renamed) or module:function (default: a benchmark's official one, or else exact)",
        Role.EVALUATION,
    )
    test_support: Support = setting("primitives", "supports at test time", Role.EVALUATION)
    mismatched_support: bool = setting(
        False, "a control: give each test support's commands the wrong targets", Role.EVALUATION
    )
    eval_samples: int | None = setting(
        None,
        "queries scored per distribution (default: the whole test split, and 2,000 in training)",
        Role.EVALUATION,
        at_least=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner == "best":
            object.__setattr__(self, "learner", best({"memory": self.memory}))
        if self.dataset == "scan":
            object.__setattr__(self, "dataset", None)
        object.__setattr__(self, "metric", self.metric or self.official_metric)
        metrics.check_name(str(self.metric))
        if not self.memory and self.learner not in (*readers_of("memory"), None):
            raise InputError(no_effect("no_memory", _learners_with("memory")))
        self.spec.check(self)
        permutes = (self.command_words, self.target_words) != (NO_WORDS, NO_WORDS)
        if self.spec.has_one_task_only and (self.memory or permutes):
            raise InputError(
                f"--learner {self.learner} reads no support, so it takes no family of tasks."
            )
        sources = [source for source in (self.dataset, self.split, self.train) if source]
        if (self.train is not None and self.test is None) or not sources:
            raise InputError("--train and --test go together.")
        if len(sources) > 1:
            raise InputError("Give either --split, or --train and --test, or another --dataset.")
        if self.dataset and self.row:
            raise InputError(
                f"--row names a family of SCAN's words, and is not for {self.dataset}."
            )
        if self.keep_best and not self.has_dev:
            raise InputError("--keep-best needs a development set: pass --dev.")

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        defaults = PRESETS[given["preset"]] | ROWS.get(given.get("row", ""), {})
        is_benchmark = given.get("dataset") in SOURCES
        has_family = any(given.get(name) for name in ("row", "command_words", "target_words"))
        usual = learners.DEFAULT_FOR_ONE_TASK if is_benchmark and not has_family else DEFAULT
        name = given.get("learner") or usual
        learner = LEARNERS[name := best(given) if name == "best" else name]
        is_auto = AUTO in (given.get("command_words"), given.get("target_words"))
        if given["preset"] == "quick":
            quick = learner.quick_episodes
            length = quick.found_groups if is_auto else quick.usual
            defaults["episodes"] = quick.hard_rows if given.get("row") in HARD_ROWS else length
        defaults |= learner.row_defaults.get(given.get("row", ""), {})
        has_no_memory = not learner.defaults.get("memory", True)
        is_plain = (learner.is_baseline and not has_family) or has_no_memory
        if is_benchmark:
            defaults |= {"learner": name, "split": None, **ONE_TASK}
            defaults |= {} if is_plain else _ONE_SENTENCE
            defaults |= {"hold_out": cls.hold_out} if has_family else {}
        if is_auto:
            # A found group may have words that never stand alone, which primitives cannot teach.
            defaults |= {"train_support": "safe", "test_support": "safe"}
        if given.get("train") or (given.get("test") and not is_benchmark):
            defaults["split"] = None
        if is_plain:
            defaults |= {"memory": False, **ONE_TASK}
        return defaults | dict(learner.defaults)

    @classmethod
    def help_groups(cls) -> dict[str, list[str]]:
        groups = {title: names.split() for title, names in _HELP_GROUPS.items()}
        for name in LearnerSettings.names(*Role):
            is_shared = len(readers_of(name)) == len(LEARNERS)
            title = "the size of every learner" if is_shared else _learners_with(name)
            groups.setdefault(title, []).append(name)
        return groups

    def unused(self) -> dict[str, str]:
        found = {
            name: _learners_with(name)
            for name in LearnerSettings.names(*Role)
            if self.learner and not self.spec.reads(name)
        }
        files = [x for x in (self.train, self.test, self.dev) if x and not InMemory.names(x)]
        reads_support = self.memory or self.learner is None
        readers = f"a learner that reads a support, which {self.learner} here does not"
        finds_groups = AUTO in (self.command_words, self.target_words)
        for is_used, names, applies_to in [
            (self.augment, ["fragment_size"], "--augment geca"),
            (self.has_dev, ["dev_checks"], "a run with a development set, from --dev or --dataset"),
            (files, ["header"], "files of your own"),
            (any(isinstance(x, str) for x in files), ["columns"], "files that have columns"),
            (self.hold_out == "meaning" or finds_groups, ["lexicon"], _LEXICON_USES),
            (reads_support, ["test_support", "mismatched_support"], readers),
            (
                reads_support or self.support_loss,
                ["train_support", "support_size"],
                "a learner that reads a support or trains on it",
            ),
        ]:
            found |= {} if is_used else dict.fromkeys(names, applies_to)
        return found

    def check_kept(self, given: Mapping[str, Any]) -> None:
        if self.row and "command_words" in self.spec.defaults:
            raise InputError(
                f"--row has no effect here: it names a family of permuted tasks, and --learner "
                f"{self.learner} trains on one task. It applies only to the other learners. For "
                "the paper's model on a row but with no memory, pass --no-memory."
            )

    def check_stored(self, changed: Collection[str]) -> None:
        if "metric" not in changed:
            metrics.check_stored(str(self.metric))

    def changed_settings(self) -> dict[str, Any]:
        changed = super().changed_settings() | {"metric": self.metric}
        return {k: x for k, x in changed.items() if (k, x) != ("metric", self.official_metric)}

    @property
    def training(self) -> dict[str, Any]:
        """The training settings, and the metric too where it scores a development set."""
        return super().training | ({"metric": self.metric} if self.has_dev else {})

    @property
    def spec(self) -> LearnerSpec:
        """The named learner's spec. A learner of the user's own gets the default learner's."""
        return LEARNERS[self.learner or DEFAULT]

    @property
    def has_dev(self) -> bool:
        return bool(self.dev or self.dataset)

    @property
    def official_metric(self) -> str:
        """The benchmark's own metric, or exact match for any other data."""
        return SOURCES[self.dataset].metric if self.dataset else "exact"

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenize, self.lowercase)

    @property
    def open_settings(self) -> set[str]:
        """Those that nobody chose, and that a user's data may therefore decide."""
        if self.given is None:
            return set()
        implied = {*self.spec.defaults, *ROWS.get(self.row or "", {})}
        return set(self.names(*Role)) - self.given.keys() - implied

    @property
    def steps(self) -> int:
        return -(-self.episodes // self.tasks_per_step)

    def displaced_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        if not changes.keys() & {"train", "split"}:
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
        return " + ".join(filter(None, [self.learner, self.augment]))

    @property
    def data_title(self) -> str:
        files = file_names(self.test, short=True)
        if self.train:
            files = f"{file_names(self.train, short=True)} to {files}"
        words = [self.dataset or self.split, files, self.row and f"row {self.row}"]
        words += [f"metric {self.metric}"] if self.metric != self.official_metric else []
        return ", ".join(filter(None, words))

    @property
    def label(self) -> str:
        return "-".join(filter(None, ["meta", self.dataset, self.row, self.preset]))

    @property
    def paper(self) -> dict[str, float]:
        """The row's figures, at any size of model and training, and under either hold-out."""
        free = ("width", "layers", "episodes", "tasks_per_step", "eval_samples", "hold_out")
        if not self.row or self.hold_out == "none" or self.differs_from_presets(free, row=self.row):
            return {}
        return dict(zip(["train_accuracy", "test_accuracy"], ACCURACIES[self.row], strict=True))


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
# A benchmark's sentences have so many different words that a safe support serves only one.
_ONE_SENTENCE = {
    "train_support": "safe",
    "test_support": "safe",
    "query_size": 1,
    "support_size": 24,
}


_HELP_GROUPS = {
    "what to run": "learner row preset",
    "data": "dataset split train test dev header columns tokenize lowercase augment fragment_size",
    "tasks and supports": (
        "command_words target_words hold_out lexicon train_support support_size query_size"
    ),
    "training": (
        "episodes tasks_per_step learning_rate decay_after decay clip_norm dev_checks keep_best "
        "matmul_precision"
    ),
    "evaluation": "metric test_support mismatched_support eval_samples",
}
_LEXICON_USES = "--hold-out meaning, and to groups of words that auto finds"


def _learners_with(name: str) -> str:
    return f"--learner {' or '.join(readers_of(name))}"


def file_names(files: Sequence[str] | str | None, short: bool = False) -> str:
    paths = [files] if isinstance(files, str) else files or ()
    return " and ".join(PurePath(path).name if short else path for path in paths)


def meta_config(**settings: Any) -> MetaConfig:
    """Resolves a meta run's settings, which are named as the flags of `compjax meta` are.

    The preset (`quick` unless given), the row and the learner fill in defaults, in that order.
    Any other setting overrides them. With your own files, defaults that don't fit the training
    lines give way when those are read, and the result holds the settings that were used.

    Args:
        **settings: Any that `compjax meta --help` lists under training or evaluation, with `_` for
            `-`; and `row` and `preset`.

    Examples:
        >>> import compjax
        >>> config = compjax.meta_config(row="B", preset="paper", episodes=500)
        >>> config.command_words, config.width, config.episodes
        ((('walk', 'run', 'look'),), 200, 500)
    """
    return MetaConfig.resolve(**settings)
