"""What `compjax demo` runs: for each paper, a case where it fails and our method on that case."""

from collections.abc import Mapping
from typing import NamedTuple

from compjax.config import Config
from compjax.meta.config import meta_config
from compjax.transfer.config import transfer_config

SEEDS = 2


class Demo(NamedTuple):
    """One half of the demo. Test examples are printed for the last of its runs."""

    heading: str
    runs: Mapping[str, Config]  # by the name of each run's folder


def demos() -> list[Demo]:
    """Returns the meta half and the transfer half."""
    meta = Demo(
        'META: training shows "jump" only on its own, and every test command combines it with '
        "other words.\nThe paper's learner fails when only the other verbs are permuted. Our "
        "learner induces a grammar.",
        {
            "row-B": meta_config(row="B", episodes=1_500, eval_samples=1_000),
            "grammar": meta_config(learner="best", eval_samples=1_000),
        },
    )
    transfer = Demo(
        'TRANSFER: name the two months in a string such as "marchapril". No test pair occurs in '
        "training.\nThe paper's method searches for latents. Ours trains on recombined samples.",
        {
            f"words-{variant}": transfer_config(
                task="words", variant=variant, preset="paper", steps=1_000
            )
            for variant in ("proposed", "recombine")
        },
    )
    return [meta, transfer]
