"""A transfer config's data: one of the paper's tasks, ready-made samples, or a composition."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from compjax.config import TransferConfig
from compjax.data import image_sets, mnist, pictures, samples
from compjax.data.idx import Images
from compjax.data.image_sets import ImageSet
from compjax.errors import InputError
from compjax.jobs.parts import Parts
from compjax.transfer import compositions
from compjax.transfer.compositions import Composer, Composition, has_even_sum, make_source
from compjax.transfer.evaluate import EvalData
from compjax.transfer.models import MIN_SIDE
from compjax.transfer.sampling import Composed, ReadyMade

MAX_COMBINATIONS = 1_000_000


class Task(NamedTuple):
    composer: Composer | None
    data: EvalData
    shape: tuple[int, ...]  # of one sample
    names: list[tuple[str, ...]]  # of each component's classes
    samples: tuple[int, int]  # to score, of seen and of unseen combinations
    checksums: dict[str, str]
    notes: tuple[str, ...]


def black(config: TransferConfig) -> float:
    """The value of a black pixel."""
    return -0.5 if config.center_pixels else 0.0


def load(config: TransferConfig, parts: Parts) -> Task:
    names: list[tuple[str, ...]]
    composition, is_seen = parts.get("composition"), parts.get("is_seen")
    if config.data is not None:
        if composition or is_seen:
            raise InputError("Ready-made samples (--data) take no composition and no split.")
        return _ready_made(config)
    if config.seen != "paper" and (composition or is_seen):
        raise InputError("--seen is for the built-in tasks and splits. Use `is_seen` alone.")
    if composition:
        return _own(config, composition, is_seen or has_even_sum)
    if config.task is None:
        raise InputError("Give a --task, --data or a composition.")
    if config.task == "words":
        sources, names = [compositions.spell(compositions.MONTHS)] * 2, [compositions.MONTHS] * 2
        task = _composed(config, compositions.Compound(), sources, names, is_seen)
        seen = np.shape(task.data.seen_combinations)[0]
        unseen = len(compositions.MONTHS) ** 2 - seen
        sizes = f"{seen}" if seen == unseen else f"{seen} or {unseen}"
        note = f"Each distribution has {sizes} strings, and all are scored."
        return task._replace(samples=(seen, unseen), notes=(note,))
    images = load_images(config)
    sources = [make_source(*half) for half in (images.train, images.test)]
    if config.task == "overlap":
        overlap, names = compositions.Overlap(black(config)), [images.names] * 2
        task = _composed(config, overlap, sources, names, is_seen)
    else:
        colored, names = compositions.Colored(black(config)), [images.names, compositions.COLORS]
        task = _composed(config, colored, sources, names, is_seen)
    return task._replace(notes=images.notes)


@functools.lru_cache(maxsize=1)
def _digits() -> ImageSet:
    return ImageSet(*mnist.load(), tuple("0123456789"))


def load_images(config: TransferConfig) -> ImageSet:
    """The images to train on and to score on, at the size that the task needs."""
    found = image_sets.load(config.images, config.image_size) if config.images else _digits()
    if config.validation:
        cut = len(found.train.labels) * 5 // 6
        halves = found.train.take(slice(cut)), found.train.take(slice(cut, None))
        if config.images:  # which may be sorted by class
            halves = image_sets.hold_back(found.train)
        found = image_sets.check("The validation split", *halves, found.names)
        found = found._replace(notes=("Scored on validation images, not on the test images.",))
    height, width = (max(side, MIN_SIDE) for side in found.train.pixels.shape[1:3])
    if config.task == "overlap":  # one of its two images is transposed
        height = width = max(height, width)
    train, test = (Images(pictures.pad(x, height, width), labels) for x, labels in found[:2])
    return found._replace(train=train, test=test)


def _checksum(arrays: PyTree) -> str:
    digest = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _rule(config: TransferConfig, classes: tuple[int, ...]) -> Callable[..., bool]:
    if config.seen == "blocks":
        return functools.partial(compositions.in_blocks, str(config.task), classes)
    if config.seen == "band":
        return functools.partial(compositions.in_band, classes)
    return compositions.is_off_color if config.task == "colored" else has_even_sum


def _composed(
    config: TransferConfig,
    composer: Composer,
    sources: Sequence[PyTree],
    names: Sequence[tuple[str, ...]],
    is_seen: Callable[..., bool] | None,
) -> Task:
    classes = tuple(map(len, names))
    is_seen = is_seen or _rule(config, classes)
    if math.prod(classes) > MAX_COMBINATIONS:
        raise InputError(f"{classes} classes make more than {MAX_COMBINATIONS:,} combinations.")
    seen, unseen = compositions.split_combinations(is_seen, classes)
    if not (len(seen) and len(unseen)):
        raise InputError("`is_seen` or --seen must leave some combinations seen, and some unseen.")
    sample = jax.eval_shape(composer.compose, np.zeros(2, np.uint32), sources[0], seen[0])
    if getattr(sample, "dtype", None) != jnp.float32:
        raise InputError(f"`compose` must return one float32 array, not {sample}.")
    scored = (Composed(sources[1], part) for part in (seen, unseen))
    trained = np.concatenate([seen, unseen]) if config.all_combinations else seen
    data = EvalData(Composed(sources[0], trained), next(scored), next(scored), seen)
    checksums = {"train": _checksum(sources[0]), "test": _checksum(sources[1])}
    if is_seen not in (has_even_sum, compositions.is_off_color):
        checksums["seen_combinations"] = _checksum(seen)
    counts = config.eval_samples, config.eval_samples
    return Task(composer, data, sample.shape, list(names), counts, checksums, ())


def _own(config: TransferConfig, own: Composition, is_seen: Callable[..., bool]) -> Task:
    if not isinstance(own, Composition):
        raise InputError(f"`composition` must be a compjax.Composition, not {own!r}.")
    names = [tuple(map(str, range(n) if isinstance(n, int) else n)) for n in own.classes]
    test_source = own.train_source if own.test_source is None else own.test_source
    return _composed(config, own, [own.train_source, test_source], names, is_seen)


def _ready_made(config: TransferConfig) -> Task:
    found = samples.load(str(config.data))
    train, test = map(ReadyMade, found.x, found.labels)
    seen = np.unique(found.labels[0], axis=0)
    known = set(map(tuple, seen.tolist()))
    notes = ["Train accuracy is on the training samples themselves."]
    if shared := sum(tuple(row) in known for row in found.labels[1].tolist()):
        notes.append(f"Test samples of a combination that training has: {shared:,}.")
    if new := sum(len(np.setdiff1d(*c)) for c in zip(found.labels[1].T, seen.T, strict=True)):
        notes.append(f"Test labels never seen in training: {new:,}.")
    if found.x[0].dtype != np.uint8 and np.abs(found.x[0]).max() > 16:
        notes.append("Floats are used as they are, and the default settings suit about 0 to 1.")
    first, second = (min(config.eval_samples, len(x)) for x in found.x)
    checksums = {"train": _checksum(train), "test": _checksum(test)}
    data, shape = EvalData(train, train, test, seen), found.x[0].shape[1:]
    return Task(None, data, shape, found.names, (first, second), checksums, tuple(notes))
