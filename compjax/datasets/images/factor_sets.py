"""Images with one label for each factor, as dSprites and Shapes3D have, split by thresholds."""

import contextlib
import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compjax.datasets.files import too_large
from compjax.datasets.images import pictures, samples
from compjax.datasets.images.npz_rows import NpzRows
from compjax.errors import InputError

MAX_FILE_BYTES = 2**33  # unpacked, which takes in the whole of Shapes3D
MAX_IMAGES = 5_000_000
_KEPT_BYTES = 2**30, 2**27, 2**27  # to train on, and to score of seen and of unseen combinations
_BLOCK_BYTES = 2**26
_SCALED_AT_ONCE = 256  # images, which are held as floats meanwhile
_IMAGES = ("imgs", "images")
_LABELS = ("latents_classes", "latents/classes", "labels")
_HELD_BACK = 6  # one image in so many is for scoring

Labelled = tuple[np.ndarray, np.ndarray]


class FactorSplit(NamedTuple):
    """A factor data set, split. Each of the first three is images and their labels.

    Attributes:
        train: What to train on.
        seen: Other images on the seen side of the thresholds.
        unseen: Images on the unseen side, which not even the ceiling trains on.
        names: For each factor, its classes' values in the file. Labels count them from 0.
        seen_combinations: All that the file has on the seen side, in lexicographic order.
        notes: What a reader of the numbers should know.

    Examples:
        >>> import numpy as np
        >>> from compjax import datasets
        >>> np.savez("grid.npz", images=np.ones((24, 8, 8)), labels=[*np.ndindex(2, 2)] * 6)
        >>> datasets.read_factors("grid.npz", [1, 1]).seen_combinations.tolist()
        [[0, 0], [0, 1], [1, 0]]
    """

    train: Labelled
    seen: Labelled
    unseen: Labelled
    names: list[tuple[str, ...]]
    seen_combinations: np.ndarray
    notes: tuple[str, ...]


def _missing(path: object, stored: Any, has_images: bool) -> InputError:
    """Explains which array the file lacks, and how to add it."""
    holds = f"It holds {', '.join(stored) or 'nothing'}."
    if "train_x" in stored or "x_train" in stored:
        advice = "Samples that are already split go to --data."
        return InputError(f"{path} has no array `images` or `labels`. {holds} {advice}")
    if not has_images:
        advice = "Save the images as `images`, and their factors as `labels`."
        return InputError(f"{path} has no array of images. {holds} {advice}")
    return InputError(
        f"{path} has images, but no array of labels. {holds} Save it again with an array `labels` "
        "that has a row for each image and a column for each factor. If the images run through "
        "every combination in order, with the last factor changing fastest, that array is "
        "numpy.indices(sizes).reshape(len(sizes), -1).T, where `sizes` lists each factor's number "
        "of values."
    )


@contextlib.contextmanager
def _arrays(path: str | Path) -> Iterator[tuple[Any, Any]]:
    """Opens the images and the labels. The images stay in the file, for `_blocks` to read."""
    import h5py

    with samples.opened(path, "an .npz or an HDF5 file") as file:
        is_hdf5 = h5py.is_hdf5(Path(path).expanduser())
        with h5py.File(file) if is_hdf5 else np.lib.npyio.NpzFile(file) as stored:

            def is_array(name: str) -> bool:
                return name in stored and (not is_hdf5 or isinstance(stored[name], h5py.Dataset))

            image_name, label_name = (next(filter(is_array, x), None) for x in (_IMAGES, _LABELS))
            if not (image_name and label_name):
                raise _missing(path, stored, bool(image_name))
            images, labels = (
                stored[name] if is_hdf5 else NpzRows(zipfile.ZipFile(file), name)
                for name in (image_name, label_name)
            )
            if images.nbytes + labels.nbytes > MAX_FILE_BYTES:
                raise too_large(path, MAX_FILE_BYTES)
            yield images, stored[label_name]


def _blocks(images: Any, rows: int) -> Iterator[np.ndarray]:
    if isinstance(images, NpzRows):
        return images.blocks(rows)
    return (images[start : start + rows] for start in range(0, len(images), rows))


def _factors(
    values: Any, path: object, thresholds: Sequence[int], columns: Sequence[int] | None
) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """The chosen factors' labels, counted from 0, and their names."""
    if values.ndim != 2 or not 2 <= values.shape[1] <= samples.MAX_COMPONENTS:
        wanted = f"one column for each of 2 to {samples.MAX_COMPONENTS} factors"
        raise InputError(f"{path}: the labels must have {wanted}, not the shape {values.shape}.")
    if len(values) > MAX_IMAGES:
        raise InputError(f"{path} is past the limit of {MAX_IMAGES:,} images.")
    if values.dtype.kind not in "buif" or not np.isfinite(values := values[:]).all():
        raise InputError(f"{path}: the labels must be numbers, and none a NaN or an infinity.")
    every = [np.unique(column, return_inverse=True) for column in values.T]
    has = f"Its columns have {', '.join(str(len(known)) for known, _ in every)} classes"
    if columns is None:
        columns = range(1, len(every) + 1)
        if len(thresholds) != len(every):  # as for dSprites's colour, which is always white
            columns = [number for number in columns if len(every[number - 1][0]) > 1]
    if len(set(columns)) < len(columns) or not all(1 <= n <= len(every) for n in columns):
        raise InputError(f"--columns must be different numbers from 1 to {len(every)} for {path}.")
    if len(thresholds) != len(columns):
        raise InputError(
            f"{len(thresholds)} thresholds are given for {len(columns)} factors of {path}. {has}. "
            "Give one for each, and choose the factors with --columns."
        )
    chosen = [every[number - 1] for number in columns]
    if max(len(known) for known, _ in chosen) > samples.MAX_CLASSES:
        raise InputError(f"{path}: a factor is past the limit of {samples.MAX_CLASSES:,} classes.")
    labels = np.stack([numbers for _, numbers in chosen], axis=1).astype(np.int32)
    return labels, [_names(known) for known, _ in chosen]


def _names(values: np.ndarray) -> tuple[str, ...]:
    """Short, unless two would then be alike."""
    short = tuple(f"{value:g}" for value in values.astype(float))
    return short if len(set(short)) == len(short) else tuple(map(str, values))


def _scaled(images: np.ndarray, size: int | None) -> np.ndarray:
    return pictures.fit_all(images, size) if size else images


def _take(
    images: Any, chosen: Sequence[np.ndarray], size: int | None, like: np.ndarray, where: str
) -> list[np.ndarray]:
    """Reads the file once, a block at a time, and returns the images of each set of sorted rows.

    `like` is the first image, already scaled, as a batch of one.
    """
    whole = (getattr(images, "chunks", None) or [1])[0]  # an HDF5 chunk unpacks only as a whole
    step = whole * max(1, _BLOCK_BYTES * images.shape[0] // (images.nbytes * whole))
    # Filling these in place saves the second copy that joining the blocks would need.
    found = [np.zeros((len(rows), *like.shape[1:]), like.dtype) for rows in chosen]
    for number, stored in enumerate(_blocks(images, step)):
        start = number * step
        block = samples.as_inputs(stored, where, first_row=start)
        for k, rows in enumerate(chosen):
            # Whole numbers are bytes until a block has one that is not.
            dtype = np.promote_types(found[k].dtype, _scaled(block[:1], size).dtype)
            found[k] = found[k].astype(dtype, copy=False)
            first, last = np.searchsorted(rows, [start, start + step])
            for low in range(first, last, _SCALED_AT_ONCE):
                high = min(low + _SCALED_AT_ONCE, last)
                found[k][low:high] = _scaled(block[rows[low:high] - start], size)
    return found


def read_factors(
    path: str | Path,
    thresholds: Sequence[int],
    columns: Sequence[int] | None = None,
    image_size: int | None = None,
    all_combinations: bool = False,
) -> FactorSplit:
    """Reads and splits a factor data set: seen is where at most one label reaches its threshold.

    A sixth of each side, always the same, is held back for scoring.

    Args:
        path: An .npz or HDF5 file with `imgs` and `latents_classes` (or `latents/classes`), as
            dSprites has, or with `images` and `labels`, as Shapes3D has.
        thresholds: One for each factor. A factor's values, sorted, are its classes 0, 1, 2...
        columns: The factors to predict, as columns from 1. By default, all that vary.
        image_size: Scales the images to fit a square of this side.
        all_combinations: Whether to train on the unseen side too, as the ceiling does.

    Examples:
        >>> import numpy as np
        >>> from compjax import datasets
        >>> np.savez("grid.npz", images=np.ones((24, 8, 8)), labels=[*np.ndindex(2, 2)] * 6)
        >>> split = datasets.read_factors("grid.npz", [1, 1])
        >>> split.train[0].shape, split.unseen[1].tolist()
        ((15, 8, 8, 1), [[1, 1]])
    """
    with _arrays(path) as (images, values):
        labels, names = _factors(values, path, thresholds, columns)
        if images.shape[:1] != (len(labels),):
            raise InputError(f"{path} has {len(labels):,} labels, and images {images.shape}.")
        is_seen = (labels >= np.array(thresholds)).sum(axis=1) <= 1
        if min(is_seen.sum(), (~is_seen).sum()) < 2:
            raise InputError(
                f"--thresholds leave {is_seen.sum():,} images of {path} seen and "
                f"{(~is_seen).sum():,} unseen, and each side needs two. They count classes from 0, "
                f"and the factors have {', '.join(str(len(known)) for known in names)}."
            )
        one = samples.as_inputs(next(_blocks(images, 1)), where := f"{path}: the images")
        if image_size and one.ndim != 4:
            raise InputError(f"--image-size needs images, and {path} holds vectors.")
        one = _scaled(one, image_size)

        order = np.random.RandomState(0).permutation(len(labels))  # whose draws never change
        sides = order[is_seen[order]], order[~is_seen[order]]
        scored = [side[: math.ceil(len(side) / _HELD_BACK)] for side in sides]
        is_trained = (is_seen[order] | all_combinations) & ~np.isin(order, np.concatenate(scored))
        wanted = [order[is_trained], *scored]
        chosen = [
            np.sort(rows[: max(1, limit // one.nbytes)])
            for rows, limit in zip(wanted, _KEPT_BYTES, strict=True)
        ]
        x = _take(images, chosen, image_size, one, where)
    notes = [
        f"The thresholds leave {len(sides[0]):,} images seen and {len(sides[1]):,} unseen. "
        "A sixth of each is held back for scoring."
    ]
    if len(chosen[0]) < len(wanted[0]):
        notes.append(f"Training has {len(chosen[0]):,} images, drawn at random, which fill 1 GiB.")
    train, seen, unseen = ((each, labels[rows]) for each, rows in zip(x, chosen, strict=True))
    return FactorSplit(train, seen, unseen, names, np.unique(labels[is_seen], axis=0), tuple(notes))
