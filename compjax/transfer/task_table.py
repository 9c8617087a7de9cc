"""The table of built-in tasks. It refers to their code by name, so that a config needs no JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class TaskSpec(NamedTuple):
    """The description of one value of `--task`.

    Attributes:
        maker: The import path of a function that takes a config and returns the task's `Recipe`.
        has_images: Whether the samples are made from images, which `--images` can replace.
        additive: Whether the paper uses one decoder per component on this task.
        form: The form of composition that `--variant recombine` assumes.
        defaults: The task's defaults for some settings.
        l2_defaults: The interpretations of the paper's "L2" that best match its results on this
            task. They are defaults for the variants that have a decoder.
        is_small: Whether the task is so fast that the preset `quick` uses the paper's sizes.
        fixed: The settings that the task dictates, with their values.
        text_encoder: The import path of a function that turns a text and a shape into a sample.
    """

    maker: str
    has_images: bool = True
    additive: bool = True
    form: str = "additive"
    defaults: Mapping[str, Any] = {}
    l2_defaults: Mapping[str, str] = {}
    is_small: bool = False
    fixed: Mapping[str, Any] = {}
    text_encoder: str | None = None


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
        l2_defaults={"inference_l2": "sum", "manifold_l2": "sum"},
    ),
    "occluded": TaskSpec("compjax.transfer.tasks.occluded:make", form="occlusive"),
}
OWN_DATA = TaskSpec("", has_images=False)
"""The spec that applies to `--data`, `--factors` and a user's `Composition`."""
