"""The table of built-in tasks. It imports none of them, so that a config needs no JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class TaskSpec(NamedTuple):
    """What a value of `--task` stands for."""

    maker: str  # a function from a config to a `Recipe`
    has_images: bool = True  # whether it is made of MNIST, or of --images
    additive: bool = True  # whether the paper gives it one decoder for each component
    form: str = "additive"  # in which --variant recombine takes it to compose
    defaults: Mapping[str, Any] = {}
    readings: Mapping[str, str] = {}  # of L2, where there is a decoder: nearest the paper's figures
    is_small: bool = False  # then `quick` is the paper's size too
    fixed: Mapping[str, Any] = {}  # settings that it decides for itself
    text_encoder: str | None = None  # a function from a text and a sample's shape to that sample


TASKS = {
    "overlap": TaskSpec("compjax.transfer.tasks.overlap:make"),
    "words": TaskSpec(
        "compjax.transfer.tasks.words:make",
        has_images=False,
        form="concatenative",
        defaults={"beta": 0.1, "gamma": 0.01},
        is_small=True,
        fixed={"eval_samples": 50},
        text_encoder="compjax.transfer.tasks.words:encode",
    ),
    "colored": TaskSpec(
        "compjax.transfer.tasks.colored:make",
        additive=False,
        form="multiplicative",
        readings={"inference_l2": "sum", "manifold_l2": "sum"},
    ),
    "occluded": TaskSpec("compjax.transfer.tasks.occluded:make", form="occlusive"),
}
OWN_DATA = TaskSpec("", has_images=False)
"""What holds for ready-made samples, a factor data set and a user's composition."""
