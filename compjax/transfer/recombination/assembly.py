"""From the name of a form to its separator, its model and its experiment."""

import dataclasses
import math
from typing import Any

from compjax.transfer.model import Model
from compjax.transfer.networks import ConvExtractor
from compjax.transfer.recombination.forms import Additive, Concatenative, Multiplicative
from compjax.transfer.recombination.occlusion import Occlusive
from compjax.transfer.recombination.pose_extractor import PoseExtractor
from compjax.transfer.recombination.separator import Separator
from compjax.transfer.recombination.training import FactorExperiment, RecombineExperiment
from compjax.transfer.training import TransferExperiment

PLAIN, FACTORS = "plain", "factors"  # which have no separator
FORMS = {
    "additive": Additive,
    "multiplicative": Multiplicative,
    "concatenative": Concatenative,
    "occlusive": Occlusive,
}


def make_separator(
    form: str,
    classes: tuple[int, ...],
    shape: tuple[int, ...],
    separator_width: int = 256,
    code_size: int = 16,
    cohesion: float = 0.0,
    jitter: bool = False,
) -> Separator:
    made = FORMS[form](len(classes), math.prod(shape[1:-1]), cohesion)
    return Separator(made, classes, separator_width, code_size, jitter)


def with_pose_extractor(model: Model) -> Model:
    """In the place of the paper's extractor. Any other stays."""
    if not isinstance(old := model.extractor, ConvExtractor):
        return model
    return dataclasses.replace(
        model, extractor=PoseExtractor(old.components, old.size, old.kernels)
    )


def with_form(
    experiment: TransferExperiment,
    form: str,
    real_share: float = 0.2,
    code_penalty: float = 1.5,
    keep_extractor: bool = False,
    **separator: Any,
) -> TransferExperiment:
    """An experiment with no decoder, as one that trains on recombined samples.

    Args:
        experiment: Such as that of the variant `standard`.
        form: A value of `--recombine`, or `plain` to leave the experiment as it is.
        real_share: The share of each batch that stays as it is.
        code_penalty: The weight of the codes' KL divergence.
        keep_extractor: Otherwise `factors` puts a `PoseExtractor` in the place of the paper's.
        **separator: The settings `separator_width`, `code_size`, `cohesion` and `jitter`.

    Examples:
        >>> import compjax
        >>> plain = compjax.build(compjax.transfer_config(task="words", variant="standard"))
        >>> compjax.transfer.with_form(plain, "concatenative").separator.classes
        (10, 10)
    """
    fields = {x.name: getattr(experiment, x.name) for x in dataclasses.fields(TransferExperiment)}
    if form == PLAIN:
        return experiment
    if form == FACTORS:
        if not keep_extractor:
            fields["model"] = with_pose_extractor(experiment.model)
        return FactorExperiment(**fields, real_share=real_share)
    made = make_separator(form, experiment.classes, experiment.sample_shape, **separator)
    return RecombineExperiment(
        **fields, separator=made, code_penalty=code_penalty, real_share=real_share
    )
