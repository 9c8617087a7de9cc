"""The settings of `compjax export` and `compjax score`. This module imports no JAX or NumPy."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, ClassVar, Literal

from compjax.config import Config, no_effect
from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.datasets.text.tokenization import Rule, Tokenizer
from compjax.errors import InputError
from compjax.in_memory import InMemory
from compjax.meta.config import MetaConfig, expand_dataset, file_names
from compjax.scoring import metrics
from compjax.settings import Columns, Files, Groups, Numbers, Role, Settings, flag, setting
from compjax.transfer.config import TransferConfig

SEQUENCE_SETTINGS = ("dataset", "split", "train", "test", "dev", "header", "tokenize", "lowercase")
SAMPLE_SETTINGS = (
    *("task", "images", "image_size", "data", "factors", "thresholds", "seen", "validation"),
    *("labels", "partners", "held_back"),
)


def _as_in(config: type[Settings], name: str, *, is_optional: bool = False) -> Any:
    """Declares a setting as another config declares it. If `is_optional`, its default is None."""
    (field,) = (field for field in dataclasses.fields(config) if field.name == name)
    default = None if is_optional else field.default
    return dataclasses.field(default=default, metadata=field.metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(Config):
    """The settings that name one part of a data set of either method.

    A data set holds *sequences* (commands with their targets), or *samples* with labels.
    """

    dataset: str | None = setting(
        None,
        f"a benchmark (scan, {', '.join(SOURCES)}), or a folder with train, test and perhaps dev "
        "files",
    )
    split: str | None = _as_in(MetaConfig, "split", is_optional=True)
    train: Files | str | None = _as_in(MetaConfig, "train")
    test: Files | str | None = setting(
        None,
        "your own test pairs, or a file that compjax export wrote",
        path=True,
        in_memory=Iterable,
    )
    dev: Files | str | None = setting(
        None, "your own development pairs", path=True, in_memory=Iterable
    )
    header: bool | None = _as_in(MetaConfig, "header")
    columns: Columns | None = setting(
        None,
        "the columns to read from files of pairs, as COMMAND TARGET [CASE], or those of "
        "--labels or --factors, as for compjax transfer",
        at_least=1,
    )
    tokenize: Rule = _as_in(MetaConfig, "tokenize")
    lowercase: bool = setting(False, "ignore letter case")
    task: str | None = _as_in(TransferConfig, "task", is_optional=True)
    images: str | None = _as_in(TransferConfig, "images")
    image_size: int | None = _as_in(TransferConfig, "image_size")
    labels: str | None = _as_in(TransferConfig, "labels")
    partners: int | None = _as_in(TransferConfig, "partners")
    held_back: float | None = _as_in(TransferConfig, "held_back", is_optional=True)
    data: str | None = _as_in(TransferConfig, "data")
    factors: str | None = _as_in(TransferConfig, "factors")
    thresholds: Numbers | None = _as_in(TransferConfig, "thresholds")
    seen: Literal["paper", "blocks", "band"] = _as_in(TransferConfig, "seen")
    validation: bool = _as_in(TransferConfig, "validation")
    part: Literal["train", "dev", "in-distribution", "test"] = setting(
        "test", "the part of the data set. A benchmark's test part is its generalization set"
    )

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return super().check(expand_dataset(values))

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"split": "addprim_jump"} if given.get("dataset") == "scan" else {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset == "scan":
            object.__setattr__(self, "dataset", None)

    def check_kept(self, given: Mapping[str, Any]) -> None:
        if sum(map(bool, (self.dataset, self.split, self.train))) > 1:
            raise InputError("Give only one of --dataset, --split and --train.")

    def unused(self) -> dict[str, str]:
        if self.has_samples:
            return dict.fromkeys(SEQUENCE_SETTINGS, "sequences, and not to labelled samples")
        unused = dict.fromkeys(
            SAMPLE_SETTINGS, "the samples of --task, --images, --data or --factors"
        )
        files = [x for x in (self.train, self.test, self.dev) if not InMemory.is_placeholder(x)]
        return unused | ({} if any(files) else dict.fromkeys(["header", "columns"], "your files"))

    @property
    def has_samples(self) -> bool:
        """Whether the settings name a data set of the transfer method."""
        return bool(self.task or self.images or self.data or self.factors)

    @property
    def transfer(self) -> TransferConfig:
        """A config of the transfer method that has this data."""
        usual = DataConfig()
        names = (*SAMPLE_SETTINGS, "columns")
        given = {x: getattr(self, x) for x in names if getattr(self, x) != getattr(usual, x)}
        return TransferConfig.resolve(**given)

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenize, self.lowercase)

    @property
    def data_title(self) -> str:
        if self.has_samples:
            words = [self.transfer.data_title]
        else:
            files = [file_names(getattr(self, name), short=True) for name in ("train", "test")]
            words = [self.dataset or self.split or "", " to ".join(filter(None, files))]
        return ", ".join(filter(None, [*words, "" if self.part == "test" else f"{self.part} set"]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(DataConfig):
    """The settings of `compjax export`."""

    method: ClassVar[str] = "export"

    eval_samples: int | None = setting(
        None, "export only this many items, drawn at random (default: all)", at_least=1
    )
    shots: int | None = setting(
        None,
        "give each item a support of this many training examples, and a prompt that shows them "
        "(default: none, or with --permute as many as the items need)",
        at_most=4_096,
    )
    test_support: Literal["safe", "uniform"] = setting(
        "safe",
        "how to draw supports: uniform draws random training examples, and safe first looks for "
        "examples that have the words of the item",
    )
    permute: bool = setting(
        False,
        "permute interchangeable words anew for each item, so that a model must work out their "
        "meanings from the support",
    )
    command_words: Groups | None = setting(
        None,
        "a group of words for --permute to exchange; repeat the flag for another group (default: "
        "groups that are found from the training data)",
    )
    lexicon: str | None = _as_in(MetaConfig, "lexicon")
    seed: int = setting(0, "the seed of all random draws")

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        sources = ("dataset", "train", "test", "dev", "task", "images", "data", "factors")
        has_source = any(given.get(name) for name in sources)
        return super().defaults_for(given if has_source else {"dataset": "scan"})

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if self.has_samples:
            unused |= dict.fromkeys(["shots", "permute"], "sequences, and not to labelled samples")
        if not self.permute:
            unused |= dict.fromkeys(["command_words", "lexicon"], "--permute")
        if self.permute or not self.shots:
            unused["test_support"] = "--shots without --permute, whose supports are always safe"
        if not (self.permute or self.shots):
            unused |= dict.fromkeys(["tokenize", "lowercase"], "--shots and --permute")
        return unused


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreConfig(DataConfig):
    """What a run stores about answers that were made outside compjax, and about their test set."""

    method: ClassVar[str] = "score"

    answers: Groups = setting((), "the file or the function that gave each seed's answers")
    metric: str | None = setting(
        None,
        "how to decide whether an answer is right: exact, recogs, slog, okapi, conjuncts, or your "
        "own module:function (default: the benchmark's official metric, or else exact)",
        Role.EVALUATION,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric:
            metrics.check_name(self.metric)

    def check_kept(self, given: Mapping[str, Any]) -> None:
        super().check_kept(given)
        if self.has_samples and self.metric not in (None, "exact"):
            raise InputError(no_effect("metric", "sequences, and not to labelled samples"))
        if self.dev and self.part != "dev" and not self.train:
            raise InputError(f"To score answers to {flag('dev')}, also pass --part dev.")

    @property
    def sources(self) -> tuple[str, ...]:
        """The name of the file or the function that gave each seed's answers."""
        return tuple(name for group in self.answers for name in group)

    @property
    def approach(self) -> str:
        return PurePath(self.sources[0]).name.removesuffix(".gz") if self.sources else "answers"

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.approach, self.data_title, f"metric {self.metric}"]))

    def to_json(self) -> dict[str, Any]:
        # Nothing is known about the sizes or the precision of the model.
        return super().to_json() | dict.fromkeys(["preset", "matmul_precision"])
