"""The table of learners. It imports none of them, so that a config needs no JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class LearnerSpec(NamedTuple):
    """What a value of `--learner` stands for."""

    maker: str  # the function that makes a `Learner`, for `job.make_learner`
    quick_episodes: Mapping[str, int]  # for the `usual` families, the `long` rows and `auto`
    defaults: Mapping[str, Any] = {}
    traced: tuple[str, ...] = ()  # settings that reach its module as leaves of the experiment
    takes: tuple[str, ...] = ()  # those of the settings that only some learners have
    is_plain: bool = False  # whether it trains on one task, unless a family is named
    # The most that the longest command times the target vocabulary may be: it holds that table.
    max_word_tokens: int | None = None


_OF_GRAMMARS = ("phrases", "subcategories", "recombined", "candidates")
_OF_ROLES = ("role_size", "role_penalty")
_ABLATIONS = ("dropout", "memory", "attention")
ONE_TASK = {
    "command_words": "none",
    "target_words": "none",
    "hold_out": "none",
    "test_support": "uniform",
}

# A small model needs longer to fit tasks that permute more than the verbs.
_SEQ2SEQ_EPISODES = {"usual": 7_000, "long": 20_000, "auto": 20_000}
_COPYING_EPISODES = {"usual": 3_000, "long": 6_000, "auto": 3_000}

LEARNERS = {
    "meta-seq2seq": LearnerSpec(f"{__name__}.seq2seq:make", _SEQ2SEQ_EPISODES, takes=_ABLATIONS),
    "seq2seq": LearnerSpec(
        f"{__name__}.seq2seq:make",
        _SEQ2SEQ_EPISODES,
        {"memory": False, **ONE_TASK},
        takes=_ABLATIONS,
    ),
    "transformer": LearnerSpec(
        f"{__name__}.transformer.model:make",
        _SEQ2SEQ_EPISODES,
        {
            "width": 128,
            "layers": 2,
            "dropout": 0.1,
            "learning_rate": 1e-3,
            "decay_after": 0.75,
            "clip_norm": 1.0,
        },
        takes=("dropout", "memory", "heads", "shared_layers"),
        is_plain=True,
    ),
    "grammar": LearnerSpec(
        f"{__name__}.grammar:make",
        dict.fromkeys(_SEQ2SEQ_EPISODES, 3_000),
        {"dropout": 0.3, "memory": False, **ONE_TASK},
        takes=(*_ABLATIONS, *_OF_GRAMMARS),
    ),
    "align": LearnerSpec(
        f"{__name__}.align:make",
        _COPYING_EPISODES,
        {"clip_norm": 1.0, "dropout": 0},
        traced=("role_penalty",),
        takes=_OF_ROLES,
        max_word_tokens=500_000,
    ),
    "fit": LearnerSpec(
        f"{__name__}.fit:make",
        _COPYING_EPISODES,
        {"clip_norm": 1.0, "dropout": 0, "support_loss": False},
        traced=("role_penalty", "fit_rate"),
        takes=(*_OF_ROLES, "fit_steps", "fit_rate"),
        max_word_tokens=500_000,
    ),
}
PAPERS, GRAMMAR, BEST_READER = "meta-seq2seq", "grammar", "align"
OWN_SETTINGS = {
    name: [learner for learner, spec in LEARNERS.items() if name in spec.takes]
    for each in LEARNERS.values()
    for name in each.takes
}
"""For each setting that only some learners have, those learners."""
_OF_SUPPORTS = (
    *("row", "command_words", "target_words", "lexicon"),
    *("train_support", "test_support", "mismatched_support"),
)


def best(given: Mapping[str, Any]) -> str:
    """Where settings speak of tasks or supports, the best that reads one; and else the grammar.

    A given `memory` decides by itself, since it says whether a support is read.
    """
    reads_support = given.get("memory", any(given.get(name) for name in _OF_SUPPORTS))
    return BEST_READER if reads_support else GRAMMAR
