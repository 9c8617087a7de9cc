"""A transfer config as a job: its data, and its networks from the paper's appendix A."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import optax

from compjax import flax_modules
from compjax.config import no_effect
from compjax.datasets.images.image_sets import largest_side
from compjax.datasets.images.samples import MAX_VALUES
from compjax.datasets.images.scaling import Scale
from compjax.datasets.limits import MAX_SIDE
from compjax.errors import InputError
from compjax.in_memory import InMemory
from compjax.interface.job import Findings, Job
from compjax.interface.method import Parts
from compjax.interface.part_hashes import hashes
from compjax.ops.kernels import Kernels
from compjax.transfer import identity, networks, own_parts
from compjax.transfer.config import TransferConfig
from compjax.transfer.data import TransferData, load
from compjax.transfer.model import Model
from compjax.transfer.recombination.from_config import recombining
from compjax.transfer.recombination.occlusion import MAX_LAYERS
from compjax.transfer.training import TransferExperiment

# The images whose activations stay in a CPU core's cache, as the benchmark found them.
_TRAIN_MICRO_BATCH, _SEARCH_MICRO_BATCH = 10, 2
_EVALUATION_BATCH = {
    "tuned": 50,
    "fused": 500,
    "plain": 500,
}  # of each distribution, between signs of progress
_EXAMPLES, _PLOTTED = 4, 500
_SHARED_SETTINGS = (
    *("steps", "batch_size", "learning_rate", "schedule", "alpha", "beta", "eta"),
    *("reconstruction_l2", "hidden_l2", "memory_size", "inference_steps", "inference_rate"),
    *("gamma", "inference_l2", "manifold_l2"),
)


def make_model(
    config: TransferConfig,
    shape: tuple[int, ...],
    classes: tuple[int, ...],
    kernels: Kernels,
    parts: Parts,
) -> Model:
    """The networks for samples of this shape."""
    additive = config.task_spec.additive if config.additive is None else config.additive
    extractor: nn.Module
    decoder: nn.Module
    if networks.is_image(shape):
        layout = config.padding, config.pool_stride
        extractor = networks.ConvExtractor(len(classes), config.latent_size, *layout, kernels)
        decoder = networks.ConvDecoder(shape, additive, kernels)
    else:
        extractor = networks.DenseExtractor(len(classes), config.latent_size)
        decoder = networks.DenseDecoder(shape, additive)
    chosen = {
        "extractor": parts.get("extractor", extractor),
        "predictor": parts.get("predictor", networks.Predictor(classes)),
    }
    if config.alpha:
        chosen["decoder"] = parts.get("decoder", decoder)
    if parts.keys() & chosen.keys():
        own_parts.check_networks(chosen, shape, classes)
    return Model(**chosen)


def search_micro_batch(shape: tuple[int, ...], kernels: str) -> int | None:
    return _SEARCH_MICRO_BATCH if kernels == "tuned" and networks.is_image(shape) else None


def _describe(data: TransferData, black: float, batches: Sequence[Any]) -> Findings:
    spell, samples = functools.partial(identity.spell, data), data.samples
    each = {
        name: np.concatenate([batch["each"][name] for batch in batches], axis=1)[:, :_PLOTTED]
        for name in batches[0]["each"]
    }
    each = {name: values[:, : min(samples)] for name, values in each.items()}
    rows = zip(each["labels"][1, :_EXAMPLES], each["predictions"][1], strict=False)
    examples = [{"target": spell(target), "prediction": spell(guess)} for target, guess in rows]
    pictures = {
        name: (values[:, : min(samples)] - black).astype(np.float16)
        for name, values in batches[0]["pictures"].items()
        if values is not None
    }
    shown = pictures["inputs"].shape[1]
    illustrations = pictures | {
        "seen_combinations": data.seen_combinations,
        "latents": each["latents"].astype(np.float16),
        **{
            name: np.array([[spell(row) for row in half[:shown]] for half in each[name]])
            for name in ("labels", "predictions")
        },
    }
    memory = batches[0]["memory"]
    return Findings(examples, [], illustrations, {} if memory is None else {"memory": memory})


def _check_size(data: TransferData) -> None:
    values, components = math.prod(data.shape), len(data.classes)
    is_image = networks.is_image(data.shape)
    if is_image and max(data.shape[:2]) > MAX_SIDE:
        size = "{1}x{0}".format(*data.shape)
        cause = f"The images are {size}, past the limit of {MAX_SIDE} a side."
    elif values * components > MAX_VALUES:
        size = f"{values:,} values, times {components} components,"
        cause = f"A sample's {size} are past the limit of {MAX_VALUES:,}."
    else:
        return
    if not is_image:
        raise InputError(cause)
    side = min(MAX_SIDE, math.isqrt(MAX_VALUES // (components * data.shape[2])))
    sources = [half.source for half in (data.train, data.seen) if hasattr(half, "source")]
    if not sources:
        advice = f"With --factors, pass --image-size {side}. With --data, save them at that size."
        raise InputError(f"{cause} {advice}")
    # Squares can take more bytes than narrow images did, and --validation leaves out a sixth.
    count = sum(len(source.items) for source in sources) * 6 // 5
    raise InputError(f"{cause} Pass --image-size {min(side, largest_side(count))}.")


def _check_form(form: str, data: TransferData) -> None:
    if form == "factors" and not networks.is_image(data.shape):
        raise InputError(f"--recombine factors needs images, and a sample here is {data.shape}.")
    if form == "occlusive" and len(data.classes) > MAX_LAYERS:
        limit = f"at most {MAX_LAYERS} components, not {len(data.classes)}"
        raise InputError(f"--recombine occlusive takes {limit}.")


def _in_memory(
    config: TransferConfig, stored: Mapping[str, Any] | None
) -> Mapping[str, Any] | None:
    """Arrays that were given in the place of a file. A checkpoint keeps them."""
    if isinstance(config.data, InMemory):
        return config.data.content
    if InMemory.names(config.data) and not stored:
        raise InputError(f"`data` was {config.data}, and is not at hand. Pass those arrays again.")
    return stored["arrays"] if stored and InMemory.names(config.data) else None


def _check_image_settings(config: TransferConfig, shape: tuple[int, ...]) -> None:
    """Refuses the settings for images, once the samples turn out to be none."""
    usual, has_rows = config.usual(), len(shape) > 2 and shape[1] > 1
    names = [] if networks.is_image(shape) else ["pool_stride", "padding"]
    for name in names + ([] if has_rows else ["cohesion", "jitter"]):
        if name in (config.given or {}) and getattr(config, name) not in (usual[name], 0):
            raise InputError(no_effect(name, f"images, and a sample here has the shape {shape}"))


def prepare(
    config: TransferConfig,
    kernels: Kernels,
    parts: Parts,
    stored: Mapping[str, Any] | None,
    earlier: Mapping[str, Any] | None = None,
) -> Job:
    """Makes a config's job. `stored` is a training to score again, and `earlier` one to resume."""
    scale = Scale(stored["divisor"], stored["peak"]) if stored and stored["divisor"] else None
    arrays = _in_memory(config, stored)
    data = load(config, parts, scale, arrays)
    if not stored and not parts.keys() & {"extractor", "composition"}:
        _check_size(data)
    _check_image_settings(config, data.shape)
    limit = earlier["config"]["eval_samples"] if earlier and not config.eval_samples else None
    if (
        limit
        and limit >= data.samples[1]
        and earlier
        and earlier["data_checksums"] == data.checksums
    ):
        # That run scores the whole test set too, so it is resumed and not taken for another.
        return prepare(config.replace(eval_samples=limit), kernels, parts, stored)
    model = make_model(config, data.shape, data.classes, kernels, parts)
    micro_batch = search_micro_batch(data.shape, kernels)
    # Micro-batches would change a batch norm's statistics, and the masks of dropout.
    needs_whole_batches = any(map(flax_modules.has_modes, model.networks.values()))
    fields: dict[str, Any] = {
        **{name: getattr(config, name) for name in _SHARED_SETTINGS},
        "model": model,
        "classes": data.classes,
        "train_data": data.train,
        "optimizer": parts.get("optimizer", optax.adam),
        "train_micro_batch": _TRAIN_MICRO_BATCH
        if micro_batch and not needs_whole_batches
        else None,
        "seen_data": data.seen,
        "unseen_data": data.unseen,
        "seen_combinations": data.seen_combinations,
        "samples": data.samples,
        "evaluation_batch_size": min(max(data.samples), _EVALUATION_BATCH[kernels]),
        "inference_optimizer": parts.get("inference_optimizer", optax.adam),
        "search_micro_batch": micro_batch,
    }
    experiment, chooser = TransferExperiment(**fields), None
    if config.recombine:
        _check_form(config.recombine, data)
        experiment, chooser = recombining(config, experiment, "extractor" in parts)
    tracers = own_parts.tracers(model, data.shape, parts)
    composer = hashes(tracers, ["composition"])["composition"] if "composition" in parts else None
    return Job(
        config,
        experiment,
        chunk=5 if micro_batch else 50,
        describe=functools.partial(_describe, data, config.black),
        answers=functools.partial(identity.answers, data),
        test_set=identity.test_set(data, config.task, composer),
        data_use=functools.partial(identity.data_use, data),
        layout=("label_names", "input_shape", "divisor"),
        checksums=data.checksums,
        manifest={
            "label_names": data.names,
            "input_shape": data.shape,
            "divisor": data.scale.divisor,
        },
        hints={"peak": data.scale.peak, "levels": data.levels},
        has_extras=config.inference_steps > 0,
        arrays={**(arrays or {}), "seen_combinations": data.seen_combinations},
        notes=data.notes,
        chooser=chooser,
        tracers=tracers,
    )
