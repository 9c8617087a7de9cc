"""What a built-in learner declares about itself. This module imports no JAX.

Each learner's folder defines its settings and a `LearnerSpec` in its `__init__.py`. The rest of
compjax reaches a learner only through that spec.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from compjax.config import no_effect
from compjax.errors import InputError
from compjax.settings import Role, Settings, setting
from compjax.tables import Table

if TYPE_CHECKING:
    from compjax.datasets.text.corpus import Corpus
    from compjax.datasets.text.pairs import Pair, Words
    from compjax.meta.learners.base import Learner

Arrays = Mapping[str, Any]
"""NumPy arrays by name."""

ONE_TASK = {
    "command_words": "none",
    "target_words": "none",
    "hold_out": "none",
    "test_support": "uniform",
}
"""The settings under which no word is permuted, as in ordinary supervised learning."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SharedSettings(Settings):
    """The settings of every learner that is trained from scratch."""

    width: int = setting(200, "the size of embeddings and hidden states", at_least=1, at_most=8_192)
    layers: int = setting(2, "the layers in each encoder and decoder", at_least=1, at_most=16)
    support_loss: bool = setting(True, "also train on the support's examples, as extra queries")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderDecoderSettings(SharedSettings):
    """The settings that the LSTM and the Transformer share."""

    dropout: float = setting(0.5, "the dropout rate on embeddings and between layers", at_most=0.99)
    memory: bool = setting(True, "let the model read the support")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CopySettings(EncoderDecoderSettings):
    """The settings of a network that may have the pointer of `pointer.py`."""

    copy: bool = setting(
        False, "let the network copy words of the command, even words that training never showed"
    )


class QuickEpisodes(NamedTuple):
    """How many episodes a learner trains for under the preset `quick`."""

    usual: int
    hard_rows: int  # for the paper's rows that permute more than the verbs
    found_groups: int  # when the groups of words to permute are found from the data


class Preparation(NamedTuple):
    """What a learner has worked out from the training lines, on the host and before training.

    Attributes:
        lines: The lines to train on, including any that the learner has generated.
        arrays: What the learner is made from. The run stores these arrays and their checksums.
        hints: JSON values for the manifest, by which a later run can tell that it may reuse them.
        defaults: Settings that suit these lines. They apply unless the user chose others.
    """

    lines: "Sequence[Pair]"
    arrays: Mapping[str, Any] = {}
    hints: Mapping[str, Any] = {}
    defaults: Mapping[str, Any] = {}


class LearnerSpec:
    """Everything that one value of `--learner` stands for.

    A subclass sets the attributes and defines `make`. Its methods are given the run's config,
    which is an instance of the learner's `settings`.

    Attributes:
        name: The value of `--learner`.
        settings: The class that declares the settings which this learner reads.
        quick_episodes: The length of its training under the preset `quick`.
        defaults: Its own defaults, which replace those of the preset and the row.
        row_defaults: Further defaults for some of the paper's rows.
        is_baseline: Whether it trains on one task unless the user names words to permute.
        has_one_task_only: Whether it can neither read a support nor train on permuted tasks.
        stored_arrays: The names of the arrays that its `prepare` may return.
    """

    name: ClassVar[str]
    settings: ClassVar[type[Settings]]
    quick_episodes: ClassVar[QuickEpisodes]
    defaults: ClassVar[Mapping[str, Any]] = {}
    row_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    is_baseline: ClassVar[bool] = False
    has_one_task_only: ClassVar[bool] = False
    stored_arrays: ClassVar[tuple[str, ...]] = ()

    def reads(self, name: str) -> bool:
        """Returns whether a setting is one of this learner's."""
        return name in self.settings.names(*Role)

    def defaults_for(self, given: Mapping[str, Any], is_supervised: bool) -> Mapping[str, Any]:
        """Returns further defaults for the user's settings, and for one task or a family."""
        return {}

    def check(self, config: Any) -> None:
        """Refuses a combination of settings that this learner cannot run with."""

    def unused(self, config: Any) -> dict[str, str]:
        """Lists its settings that its other settings leave without effect, and what they need."""
        return {}

    def check_data(self, corpus: "Corpus") -> None:
        """Refuses data that is too large for this learner."""

    def prepare(
        self,
        config: Any,
        lines: "Sequence[Pair]",
        own_count: int,
        earlier: Mapping[str, Any] | None,
    ) -> Preparation:
        """Does any work on the training lines that comes before training.

        `own_count` is the number of lines before any augmentation. `earlier` is the manifest of a
        run, with its `arrays`, whose work may be reused.
        """
        return Preparation(lines)

    def make(
        self, config: Any, vocabularies: "tuple[Words, Words]", kernels: Any, arrays: Arrays
    ) -> "Learner":
        """Returns the learner, for these command and target words and the arrays of `prepare`."""
        raise NotImplementedError

    def leaves(self, config: Any, arrays: Arrays) -> dict[str, Any]:
        """Returns values that reach the learner's `with_attributes` as leaves of the experiment.

        They are arguments of the compiled program and not constants, so a sweep can vary them.
        """
        return {}

    def for_lines(
        self, learner: Any, words: "Words", commands: "Sequence[Words]", targets: "Sequence[Words]"
    ) -> Any:
        """Prepares a learner that reads text to answer these commands, whose words are `words`.

        The `targets` may be left empty. They only tell how much room the answers need.
        """
        return learner

    def for_training(self, learner: Any, train: Any, batch_size: int) -> tuple[Any, Any]:
        """Returns the learner, and any groups of training lines that it wants drawn together."""
        return learner, None

    def notes(self, config: Any, arrays: Arrays) -> list[str]:
        """Returns what a reader of the result should know about the outcome of `prepare`."""
        return []

    def rules(self, arrays: Arrays) -> str | None:
        """Returns what `compjax rules` prints, if the learner has rules."""
        return None

    def illustrations(
        self, arrays: Arrays, inputs: Sequence[str], items: Mapping[str, Any]
    ) -> Arrays:
        """Returns arrays for `tables` to show, given a few test commands and their predictions."""
        return {}

    def tables(self, illustrations: Arrays) -> Iterable[Table]:
        """Returns this learner's tables in a run's section of the report."""
        return []


def vocabulary_sizes(vocabularies: "tuple[Words, Words]") -> tuple[int, int]:
    """Returns the number of ids in commands and in targets, including the id that ends a line."""
    commands, targets = vocabularies
    return len(commands) + 1, len(targets) + 1


def matching_target_ids(vocabularies: "tuple[Words, Words]") -> tuple[int, ...]:
    """Returns, for each id in commands, the id of the target token of the same spelling, or 0."""
    commands, targets = vocabularies
    ids = {token: number for number, token in enumerate(targets, start=1)}
    return (0, *(ids.get(word, 0) for word in commands))


def check_copy(config: Any) -> None:
    """Refuses `--copy` for a network that reads a support or trains on permuted words."""
    permutes = {config.command_words, config.target_words} != {(("none",),)}
    if config.copy and (config.memory or permutes):
        raise InputError(
            "--copy works only for training on one task, without a support, because a permuted "
            "word no longer stands for the target token of the same spelling. Leave out --copy, or "
            "else --row, --command-words, --target-words and --memory."
        )


def check_lines_to_copy(config: CopySettings, lines: "Sequence[Pair]") -> None:
    """Refuses `--copy` if no training line shows a word being copied."""
    if config.copy and all(set(command).isdisjoint(target) for command, target in lines):
        raise InputError(no_effect("copy", "data in which some target has a word of its command"))
