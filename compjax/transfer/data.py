"""A transfer config's data: a built-in task, a file of samples or factors, or a composition."""

import functools
import hashlib
import json
import math
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from compjax.datasets.images.factor_sets import read_factors
from compjax.datasets.images.samples import read_samples
from compjax.datasets.images.scaling import BYTES, Scale
from compjax.datasets.splits.combinations import split_combinations
from compjax.errors import InputError
from compjax.interface.method import Parts
from compjax.keys import seed_key
from compjax.transfer.composition import Composition
from compjax.transfer.config import TransferConfig
from compjax.transfer.sampling import Composed, Distribution, ReadyMade
from compjax.transfer.tasks.overlap import RULES
from compjax.transfer.tasks.recipe import Recipe

MAX_COMBINATIONS = 1_000_000
_COMPOSED_SAMPLES = 2_000  # that are scored where `eval_samples` is None and there is no whole set
_LEAST_SEEN = 200  # samples behind train accuracy, where the test set is smaller than that


class TransferData(NamedTuple):
    train: Distribution
    seen: Distribution  # where they are composed, these two use items that training never saw
    unseen: Distribution
    seen_combinations: np.ndarray  # in lexicographic order
    shape: tuple[int, ...]  # of one sample
    names: list[tuple[str, ...]]  # of each component's classes
    samples: tuple[int, int]  # to score, of seen and of unseen combinations
    checksums: dict[str, str]
    notes: tuple[str, ...]
    scale: Scale
    levels: tuple[float, float] | None = None

    @property
    def classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.names))


def load(
    config: TransferConfig,
    parts: Parts,
    scale: Scale | None = None,
    arrays: Mapping[str, Any] | None = None,
) -> TransferData:
    """A stored training gives its `scale`, and `arrays` stand in for the file of --data."""
    composition, is_seen = parts.get("composition"), parts.get("is_seen")
    if config.data or config.factors:
        if composition or is_seen:
            given = "--data" if config.data else "--factors"
            raise InputError(f"Ready-made samples ({given}) take no composition and no split.")
        return _ready_made(config, scale, arrays) if config.data else _factors(config, scale)
    if config.seen != "paper" and (composition or is_seen):
        raise InputError("--seen is for the built-in tasks and splits. Use `is_seen` alone.")
    if composition:
        return _composed(config, _own_recipe(composition), is_seen)
    if config.task is None:
        raise InputError("Give a --task, --data, --factors or a composition.")
    return _composed(config, pkgutil.resolve_name(config.task_spec.maker)(config), is_seen)


def _checksum(arrays: PyTree) -> str:
    digest = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _layout(arrays: PyTree, meanings: object) -> str:
    """A checksum of what the arrays' bytes leave open: their shapes, and what labels stand for."""
    shapes = [(np.shape(x), np.asarray(x).dtype.name) for x in jax.tree.leaves(arrays)]
    return hashlib.sha256(json.dumps([shapes, meanings]).encode()).hexdigest()


def _own_recipe(own: Composition) -> Recipe:
    if not isinstance(own, Composition):
        raise InputError(f"`composition` must be a compjax.Composition, not {own!r}.")
    names = [tuple(map(str, range(n) if isinstance(n, int) else n)) for n in own.classes]
    test_source = own.train_source if own.test_source is None else own.test_source
    return Recipe(own, [own.train_source, test_source], names, RULES)


def _composed(
    config: TransferConfig, recipe: Recipe, is_seen: Callable[..., bool] | None
) -> TransferData:
    composer, (train_source, test_source) = recipe.composer, recipe.sources
    classes = tuple(map(len, recipe.names))
    if math.prod(classes) > MAX_COMBINATIONS:
        raise InputError(f"{classes} classes make more than {MAX_COMBINATIONS:,} combinations.")
    rule = is_seen or functools.partial(recipe.rules[config.seen], classes)
    seen, unseen = split_combinations(classes, rule)
    if not (len(seen) and len(unseen)):
        raise InputError("`is_seen` or --seen must leave some combinations seen, and some unseen.")
    sample = jax.eval_shape(lambda *x: composer.compose(seed_key(0), *x), train_source, seen[0])
    if getattr(sample, "dtype", None) != jnp.float32:
        raise InputError(f"`compose` must return one float32 array, not {sample}.")
    checksums = {"train": _checksum(train_source), "test": _checksum(test_source)}
    checksums["layout"] = _layout(recipe.sources, recipe.names)
    if is_seen or config.seen != "paper":
        checksums["seen_combinations"] = _checksum(seen)
    count = config.eval_samples or _COMPOSED_SAMPLES
    samples, notes = (count, count), recipe.notes
    if recipe.has_one_sample_each:
        samples = len(seen), len(unseen)
        sizes = " or ".join(map(str, dict.fromkeys(samples)))
        notes += (f"Each distribution has {sizes} strings, and all are scored.",)
    trained = np.concatenate([seen, unseen]) if config.all_combinations else seen
    return TransferData(
        Composed(train_source, trained, composer),
        Composed(test_source, seen, composer),
        Composed(test_source, unseen, composer),
        seen,
        sample.shape,
        list(recipe.names),
        samples,
        checksums,
        notes,
        BYTES if config.task else Scale(1.0, 0.0),
        recipe.levels,
    )


def _cautions(trained: np.ndarray, tested: np.ndarray, scale: Scale) -> Iterator[str]:
    if new := sum(len(np.setdiff1d(*c)) for c in zip(tested.T, trained.T, strict=True)):
        yield f"Test labels never seen in training: {new:,}."
    if scale.divisor not in (1, 255):
        yield f"Samples are divided by {scale.divisor:g}, their largest magnitude."


def _scored(config: TransferConfig, seen: int, unseen: int) -> tuple[tuple[int, int], list[str]]:
    """Returns how many samples of two fixed sets to score, and a note if the test is not whole."""
    most = config.eval_samples or max(unseen, _LEAST_SEEN)
    note = (
        f"Each seed is scored on {most:,} of the {unseen:,} test samples, as --eval-samples asks."
    )
    return (min(most, seen), min(most, unseen)), [note] * (most < unseen)


def _factors(config: TransferConfig, scale: Scale | None) -> TransferData:
    how = config.thresholds or (), config.columns, config.image_size, config.all_combinations
    found = read_factors(str(config.factors), *how)
    scale = scale or Scale.of(found.train[0])
    train, seen, unseen = (ReadyMade(*each, scale.divisor) for each in found[:3])
    checksums = {"train": _checksum(train), "test": _checksum([seen, unseen])}
    checksums["layout"] = _layout(found[:3], [found.names, scale.divisor])
    counts, sampled = _scored(config, len(found.seen[1]), len(found.unseen[1]))
    return TransferData(
        train,
        seen,
        unseen,
        found.seen_combinations,
        found.train[0].shape[1:],
        found.names,
        counts,
        checksums,
        (*found.notes, *sampled, *_cautions(found.train[1], found.unseen[1], scale)),
        scale,
    )


def _ready_made(
    config: TransferConfig, scale: Scale | None, arrays: Mapping[str, Any] | None
) -> TransferData:
    found = read_samples(arrays or str(config.data))
    scale = scale or Scale.of(found.x[0])
    train, test = (ReadyMade(*half, scale.divisor) for half in zip(*found[:2], strict=True))
    seen = np.unique(found.labels[0], axis=0)
    known = set(map(tuple, seen.tolist()))
    notes = ["Train accuracy is on the training samples themselves."]
    if shared := sum(tuple(row) in known for row in found.labels[1].tolist()):
        notes.append(f"Test samples of a combination that training has: {shared:,}.")
    notes += _cautions(seen, found.labels[1], scale)
    counts, sampled = _scored(config, *map(len, found.x))
    checksums = {"train": _checksum(train), "test": _checksum(test)}
    checksums["layout"] = _layout(found.x, [found.names, scale.divisor])
    shape = found.x[0].shape[1:]
    return TransferData(
        train,
        train,
        test,
        seen,
        shape,
        found.names,
        counts,
        checksums,
        (*notes, *sampled),
        scale,
    )
