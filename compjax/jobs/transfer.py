"""A transfer config as a job: the task's data, and its networks from the paper's appendix A."""

import functools
import hashlib
from collections.abc import Sequence

import flax.linen as nn
import jax
import numpy as np

from compjax.config import Role, TransferConfig
from compjax.data import mnist
from compjax.errors import InputError
from compjax.runs.job import Job
from compjax.transfer import compositions, models
from compjax.transfer.compositions import Composition, Distribution, Source
from compjax.transfer.evaluate import EvalData, Evaluator
from compjax.transfer.train import Model, Trainer

NUMERICS = 1
_TRAIN_MICRO_BATCH = 10
_SEARCH_MICRO_BATCH = 4
_CPU_PART, _ACCELERATOR_PART = 50, 500


@functools.lru_cache(maxsize=1)
def _digits(validation: bool) -> tuple[Source, Source]:
    """The images to train on and to score on."""
    train, test = mnist.load()
    if validation:
        cut = len(train.labels) * 5 // 6
        train, test = (mnist.Images(*(x[part] for x in train)) for part in np.s_[:cut, cut:])
    return compositions.make_source(*train), compositions.make_source(*test)


def _checksum(source: Source) -> str:
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in source)).hexdigest()


def _describe(
    names: Sequence[Sequence[str]], examples: dict[str, np.ndarray]
) -> list[dict[str, str]]:
    def spell(labels: np.ndarray) -> str:
        return " ".join(known[label] for known, label in zip(names, labels, strict=True))

    rows = zip(examples["target"], examples["prediction"], strict=True)
    return [{"target": spell(target), "prediction": spell(guess)} for target, guess in rows]


def _model(
    config: TransferConfig, shape: tuple[int, ...], classes: tuple[int, ...], tuned: bool
) -> Model:
    extractor: nn.Module
    decoder: nn.Module
    if config.task == "words":
        extractor = models.DenseExtractor(len(classes), config.latent_size)
        decoder = models.DenseDecoder(shape)
    else:
        layout = config.padding, config.pool_stride
        extractor = models.ConvExtractor(len(classes), config.latent_size, *layout, tuned)
        decoder = models.ConvDecoder(shape, config.task == "overlap", tuned)
    return Model(extractor, models.Predictor(classes), decoder if config.alpha else None)


def build(config: TransferConfig, tuned: bool) -> Job:
    composition: Composition
    names: list[tuple[str, ...]]
    notes: tuple[str, ...] = ()
    if config.task == "words":
        if config.validation:
            raise InputError("--validation sets images aside, and the words task has none.")
        sources = (compositions.spell(compositions.MONTHS),) * 2
        composition, names = compositions.Compound(), [compositions.MONTHS] * 2
        notes = ("Each distribution has 50 strings, and all are scored.",)
    else:
        sources, digits = _digits(config.validation), tuple("0123456789")
        black = -0.5 if config.center_pixels else 0.0
        if config.task == "overlap":
            composition, names = compositions.Overlap(black), [digits, digits]
        else:
            composition, names = compositions.Colored(black), [digits, compositions.COLORS]
        if config.validation:
            notes = ("Scored on validation images, not on the test images.",)
    classes = tuple(map(len, names))
    seen, unseen = compositions.split_combinations(composition, classes)
    train = Distribution(sources[0], seen)
    key = np.zeros(2, np.uint32)
    shape = jax.eval_shape(composition.compose, key, sources[0], seen[0]).shape

    in_pieces = tuned and config.task != "words"
    trainer = Trainer(
        composition,
        _model(config, shape, classes, tuned),
        config.batch_size,
        config.reconstruction_l2,
        config.hidden_l2,
        micro_batch=_TRAIN_MICRO_BATCH if in_pieces else None,
    )
    evaluator = Evaluator(
        trainer,
        config.eval_samples,
        part_size=min(config.eval_samples, _CPU_PART if tuned else _ACCELERATOR_PART),
        steps=config.inference_steps,
        memory_size=config.memory_size,
        inference_l2=config.inference_l2,
        manifold_l2=config.manifold_l2,
        micro_batch=_SEARCH_MICRO_BATCH if in_pieces else None,
    )
    return Job(
        config=config,
        trainer=trainer,
        train_data=train,
        train_hyper=config.select(Role.TRAINING, traced=True),
        steps=config.steps,
        chunk=5 if in_pieces else 50,
        evaluator=evaluator,
        eval_data=EvalData(train, *(Distribution(sources[1], part) for part in (seen, unseen))),
        eval_hyper=config.select(Role.EVALUATION, traced=True),
        describe=functools.partial(_describe, names),
        numerics=NUMERICS,
        checksums={"train": _checksum(sources[0]), "test": _checksum(sources[1])},
        manifest={"label_names": names, "input_shape": shape},
        arrays={"seen_combinations": seen},
        notes=notes,
    )
