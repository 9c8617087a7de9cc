"""Loading a transfer run's data, from a built-in task, a file, or a user's `Composition`."""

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
# This many composed samples are scored if `eval_samples` is None, since they have no fixed number.
_COMPOSED_SAMPLES = 2_000
# Train accuracy is measured on up to this many samples even if the test set is smaller.
_MIN_SEEN_SAMPLES = 200


class TransferData(NamedTuple):
    """The data of one transfer run.

    Attributes:
        train: The distribution to train on.
        seen: The distribution of seen combinations to score.
        unseen: The distribution of unseen combinations to score. In the built-in image tasks, both
            scored distributions are composed from images that training never uses.
        seen_combinations: The seen combinations of labels, in lexicographic order.
        shape: The shape of one sample.
        names: The names of each component's classes.
        samples: The numbers of seen and of unseen samples to score.
        checksums: Hashes by which a resumed run notices that its data has changed.
        notes: Remarks about the data, for the result.
        scale: The rule that scales new inputs as the training samples were scaled.
        levels: The values of black and white in pictures with more than 8 bits per channel.
    """

    train: Distribution
    seen: Distribution
    unseen: Distribution
    seen_combinations: np.ndarray
    shape: tuple[int, ...]
    names: list[tuple[str, ...]]
    samples: tuple[int, int]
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
    """Returns the data that a config names.

    Args:
        config: The run's settings.
        parts: The user's own objects, of which `composition` and `is_seen` are read.
        scale: The scale of a stored training. By default it is measured on the training samples.
        arrays: Arrays to use in place of the file that `--data` names.
    """
    composition, is_seen = parts.get("composition"), parts.get("is_seen")
    if config.data or config.factors:
        if composition or is_seen:
            given = "--data" if config.data else "--factors"
            raise InputError(
                f"{given} has its own samples and split, so drop `composition` and `is_seen`."
            )
        return _ready_made(config, scale, arrays) if config.data else _factors(config, scale)
    if config.seen != "paper" and (composition or is_seen):
        raise InputError("--seen applies only to built-in tasks and splits. Use `is_seen` instead.")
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


def _layout_checksum(arrays: PyTree, meanings: object) -> str:
    """Hashes what `_checksum` misses: the arrays' shapes and types, and what their values mean."""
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
    checksums["layout"] = _layout_checksum(recipe.sources, recipe.names)
    if is_seen or config.seen != "paper":
        checksums["seen_combinations"] = _checksum(seen)
    count = config.eval_samples or _COMPOSED_SAMPLES
    samples, notes = (count, count), recipe.notes
    if recipe.has_one_sample_each:
        samples = len(seen), len(unseen)
        sizes = " or ".join(map(str, dict.fromkeys(samples)))
        notes += (f"The seen and unseen sets each have {sizes} strings, and all are scored.",)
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
    """Yields notes about test labels that training lacks, and about an unusual scale."""
    columns = zip(tested.T, trained.T, strict=True)
    if new := sum(len(np.setdiff1d(test, train)) for test, train in columns):
        yield f"The test set has labels that never appear in training ({new:,} in all)."
    if scale.divisor not in (1, 255):
        yield f"The samples are divided by {scale.divisor:g}, which is their largest magnitude."


def _scored_counts(
    config: TransferConfig, seen: int, unseen: int
) -> tuple[tuple[int, int], list[str]]:
    """Returns how many seen and unseen samples to score, and a note if the test is partial."""
    most = config.eval_samples or max(unseen, _MIN_SEEN_SAMPLES)
    note = (
        f"Each seed is scored on {most:,} of the {unseen:,} test samples, as --eval-samples asks."
    )
    return (min(most, seen), min(most, unseen)), [note] if most < unseen else []


def _factors(config: TransferConfig, scale: Scale | None) -> TransferData:
    split = read_factors(
        str(config.factors),
        config.thresholds or (),
        config.columns,
        config.image_size,
        config.all_combinations,
    )
    scale = scale or Scale.of(split.train[0])
    subsets = split.train, split.seen, split.unseen
    train, seen, unseen = (ReadyMade(x, labels, scale.divisor) for x, labels in subsets)
    checksums = {"train": _checksum(train), "test": _checksum([seen, unseen])}
    checksums["layout"] = _layout_checksum(subsets, [split.names, scale.divisor])
    counts, count_notes = _scored_counts(config, len(split.seen[1]), len(split.unseen[1]))
    return TransferData(
        train,
        seen,
        unseen,
        split.seen_combinations,
        split.train[0].shape[1:],
        split.names,
        counts,
        checksums,
        (*split.notes, *count_notes, *_cautions(split.train[1], split.unseen[1], scale)),
        scale,
    )


def _ready_made(
    config: TransferConfig, scale: Scale | None, arrays: Mapping[str, Any] | None
) -> TransferData:
    samples = read_samples(arrays or str(config.data))
    (train_x, test_x), (train_labels, test_labels) = samples.x, samples.labels
    scale = scale or Scale.of(train_x)
    train = ReadyMade(train_x, train_labels, scale.divisor)
    test = ReadyMade(test_x, test_labels, scale.divisor)
    seen = np.unique(train_labels, axis=0)
    known = set(map(tuple, seen.tolist()))
    notes = ["Train accuracy is measured on the training samples themselves."]
    if shared := sum(tuple(row) in known for row in test_labels.tolist()):
        notes.append(f"The test set has samples of seen combinations ({shared:,} in all).")
    notes += _cautions(seen, test_labels, scale)
    counts, count_notes = _scored_counts(config, len(train_x), len(test_x))
    notes += count_notes
    checksums = {"train": _checksum(train), "test": _checksum(test)}
    checksums["layout"] = _layout_checksum(samples.x, [samples.names, scale.divisor])
    shape, names = train_x.shape[1:], samples.names
    return TransferData(
        train, train, test, seen, shape, names, counts, checksums, tuple(notes), scale
    )
