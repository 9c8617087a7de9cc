"""A transfer config as a job: the task's data, and its networks from the paper's appendix A."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from compjax.config import Role, TransferConfig
from compjax.errors import InputError
from compjax.jobs import tasks
from compjax.jobs.parts import Parts
from compjax.runs.job import Findings, Job
from compjax.transfer import forms, models
from compjax.transfer.evaluate import Evaluator
from compjax.transfer.recombine import Recombiner, Separator
from compjax.transfer.search import Search
from compjax.transfer.train import Model, Trainer

NUMERICS = 1
_TRAIN_MICRO_BATCH = 10
_SEARCH_MICRO_BATCH = 4
_CPU_PART, _ACCELERATOR_PART = 50, 500
_EXAMPLES, _PLOTTED = 4, 500
_FORMS = {
    "additive": forms.Additive,
    "multiplicative": forms.Multiplicative,
    "concatenative": forms.Concatenative,
}


def make_search(
    config: TransferConfig,
    shape: tuple[int, ...],
    classes: tuple[int, ...],
    tuned: bool,
    parts: Parts,
) -> Search:
    """The networks for samples of this shape, and inference with them."""
    additive = config.task != "colored" if config.additive is None else config.additive
    extractor: nn.Module
    decoder: nn.Module
    if is_image := models.is_image(shape):
        layout = config.padding, config.pool_stride
        extractor = models.ConvExtractor(len(classes), config.latent_size, *layout, tuned)
        decoder = models.ConvDecoder(shape, additive, tuned)
    else:
        extractor = models.DenseExtractor(len(classes), config.latent_size)
        decoder = models.DenseDecoder(shape, additive)
    model = Model(
        parts.get("extractor", extractor),
        parts.get("predictor", models.Predictor(classes)),
        parts.get("decoder", decoder) if config.alpha else None,
    )
    if parts.keys() & {"extractor", "predictor", "decoder"}:
        _check_shapes(model, shape, classes)
    return Search(
        model,
        config.inference_steps,
        config.inference_l2,
        config.manifold_l2,
        _SEARCH_MICRO_BATCH if tuned and is_image else None,
        parts.get("inference_optimizer", optax.adam),
    )


def _check_shapes(model: Model, shape: tuple[int, ...], classes: tuple[int, ...]) -> None:
    def output(name: str, inputs: Any) -> Any:
        module = getattr(model, name)
        if not isinstance(module, nn.Module):
            raise InputError(f"The {name} must be a Flax Linen module, not {module!r}.")
        found, variables = jax.eval_shape(module.init_with_output, np.zeros(2, np.uint32), inputs)
        for collection in variables.keys() - {"params"}:
            raise InputError(f"The {name} may keep only params, and has {collection}.")
        return found

    def expect(name: str, found: Any, wanted: Any) -> None:
        shapes = [x.shape for x in found] if isinstance(found, list | tuple) else found.shape
        if shapes != wanted:
            raise InputError(f"For 3 samples, the {name} must return {wanted}, not {shapes}.")

    latents = output("extractor", jax.ShapeDtypeStruct((3, *shape), np.float32))
    expect("extractor", latents, (3, len(classes), jax.tree.leaves(latents)[0].shape[-1]))
    expect("predictor", output("predictor", latents), [(3, count) for count in classes])
    if model.decoder is not None:
        expect("decoder", output("decoder", latents), (3, *shape))


def _describe(task: tasks.Task, black: float, parts: Sequence[Any]) -> Findings:
    names, samples = task.names, task.samples

    def spell(labels: np.ndarray) -> str:
        return " ".join(known[label] for known, label in zip(names, labels, strict=True))

    each = {
        name: np.concatenate([part["each"][name] for part in parts], axis=1)[:, :_PLOTTED]
        for name in parts[0]["each"]
    }
    each = {name: values[:, : min(samples)] for name, values in each.items()}
    rows = zip(each["labels"][1, :_EXAMPLES], each["predictions"][1], strict=False)
    examples = [{"target": spell(target), "prediction": spell(guess)} for target, guess in rows]
    pictures = {
        name: (values[:, : min(samples)] - black).astype(np.float16)
        for name, values in parts[0]["pictures"].items()
        if values is not None
    }
    shown = pictures["inputs"].shape[1]
    illustrations = pictures | {
        "seen_combinations": np.asarray(task.data.seen_combinations),
        "latents": each["latents"].astype(np.float16),
        **{
            name: np.array([[spell(row) for row in half[:shown]] for half in each[name]])
            for name in ("labels", "predictions")
        },
    }
    memory = parts[0]["memory"]
    return Findings(examples, [], illustrations, {} if memory is None else {"memory": memory})


def _recombiner(config: TransferConfig, task: tasks.Task, trainer: Trainer) -> Recombiner:
    classes = tuple(map(len, task.names))
    form = _FORMS[str(config.recombine)](len(classes))
    separator = Separator(form, classes, config.separator_width, config.code_size)
    return Recombiner(trainer, separator, config.steps, config.code_penalty, config.real_share)


def build(config: TransferConfig, tuned: bool, parts: Parts | None = None) -> Job:
    parts = parts or {}
    task = tasks.load(config, parts)
    search = make_search(config, task.shape, tuple(map(len, task.names)), tuned, parts)
    in_pieces = search.micro_batch is not None
    trainer = Trainer(
        task.composer,
        search.model,
        config.batch_size,
        config.reconstruction_l2,
        config.hidden_l2,
        _TRAIN_MICRO_BATCH if in_pieces else None,
        parts.get("optimizer", optax.adam),
        config.steps if config.schedule == "cosine" else None,
    )
    part_size = min(max(task.samples), _CPU_PART if tuned else _ACCELERATOR_PART)
    return Job(
        config=config,
        trainer=_recombiner(config, task, trainer) if config.recombine else trainer,
        train_data=task.data.train,
        train_hyper=config.select(Role.TRAINING, traced=True),
        steps=config.steps,
        chunk=5 if in_pieces else 50,
        evaluator=Evaluator(task.composer, search, task.samples, part_size, config.memory_size),
        eval_data=task.data,
        eval_hyper=config.select(Role.EVALUATION, traced=True),
        describe=functools.partial(_describe, task, tasks.black(config)),
        numerics=NUMERICS,
        checksums=task.checksums,
        manifest={"label_names": task.names, "input_shape": task.shape},
        arrays={"seen_combinations": np.asarray(task.data.seen_combinations)},
        notes=task.notes,
    )
