"""The table of learners. It imports none of them, so that a config needs no JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class LearnerSpec(NamedTuple):
    """What a value of `--learner` stands for."""

    maker: str  # a function from a config, both vocabularies' sizes and the kernels to a `Learner`
    quick_episodes: Mapping[str, int]  # for the `usual` families, the `long` rows and `auto`
    defaults: Mapping[str, Any] = {}
    traced: tuple[str, ...] = ()  # settings that reach its module as leaves of the experiment
    has_ablations: bool = False  # whether it takes --dropout, --no-memory and --no-attention
    # The most that the longest command times the target vocabulary may be: it holds that table.
    max_word_tokens: int | None = None


# A small model needs longer to fit tasks that permute more than the verbs.
_SEQ2SEQ_EPISODES = {"usual": 7_000, "long": 20_000, "auto": 20_000}
_COPYING_EPISODES = {"usual": 3_000, "long": 6_000, "auto": 3_000}

LEARNERS = {
    "meta-seq2seq": LearnerSpec(f"{__name__}.seq2seq:make", _SEQ2SEQ_EPISODES, has_ablations=True),
    "seq2seq": LearnerSpec(
        f"{__name__}.seq2seq:make",
        _SEQ2SEQ_EPISODES,
        {
            "memory": False,
            "command_words": "none",
            "target_words": "none",
            "hold_out": "none",
            "test_support": "uniform",
        },
        has_ablations=True,
    ),
    "align": LearnerSpec(
        f"{__name__}.align:make",
        _COPYING_EPISODES,
        {"clip_norm": 1.0, "dropout": 0},
        traced=("role_penalty",),
        max_word_tokens=500_000,
    ),
    "fit": LearnerSpec(
        f"{__name__}.fit:make",
        _COPYING_EPISODES,
        {"clip_norm": 1.0, "dropout": 0, "support_loss": False},
        traced=("role_penalty", "fit_rate"),
        max_word_tokens=500_000,
    ),
}
PAPERS, BEST = "meta-seq2seq", "align"
