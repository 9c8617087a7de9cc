"""The runs of `compjax demo`: each paper's method where it fails, and ours on that problem."""

from collections.abc import Mapping
from typing import NamedTuple

from compjax.config import Config
from compjax.meta.config import meta_config
from compjax.transfer.config import transfer_config

SEEDS = 2


class Demo(NamedTuple):
    """One half of the demo.

    Attributes:
        heading: The text that is printed before the results.
        runs: The config of each run, by its folder's name. The last run also prints test examples.
    """

    heading: str
    runs: Mapping[str, Config]


def demos() -> list[Demo]:
    """Returns the meta half and the transfer half."""
    meta = Demo(
        'META: Training shows "jump" only as a one-word command, and every test command combines '
        "it\nwith other words. The paper's learner (first) fails unless training also permutes "
        '"jump".\nOur learner (second) induces a grammar, and needs no permutations.',
        {
            "row-B": meta_config(row="B", episodes=1_500, eval_samples=1_000),
            "grammar": meta_config(learner="best", eval_samples=1_000),
        },
    )
    transfer = Demo(
        'TRANSFER: The model must name both months in a string such as "marchapril", and no test '
        "pair\noccurs in training. The paper's method (first) corrects its guess by a search at "
        "test time.\nOur method (second) trains on new samples, made by recombining parts of the "
        "training samples.",
        {
            f"words-{variant}": transfer_config(
                task="words", variant=variant, preset="paper", steps=1_000
            )
            for variant in ("proposed", "recombine")
        },
    )
    return [meta, transfer]
