"""Factors of one object: finding the labels that move, scale or colour it, and changing those.

Such factors do not separate into parts. An image here shows one object on a plain ground, and has
a *pose*: the object's centre, the logarithm of its size, its colour and the ground's. What is left
when the pose is taken away is its *pattern*.
"""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax.keys import stream
from compjax.transfer.sampling import Batch

Image = Float[Array, "height width channels"]
Images = Float[Array, "samples height width channels"]
Labels = Int[Array, "samples components"]

_FAINT = 0.2  # of the greatest contrast in an image; what is fainter counts as ground
_VIEW = 4.6  # the side of a close-up, in root mean square distances from the object's centre
_COMPARED_SIDE = 12  # in so few pixels, the blur of a small object hardly shows
_SAME_PATTERN = 0.12  # of the distance between two patterns drawn at random
_EDGE_WIDTH = 5  # in pixels, at most, after a zoom
_RIDGE = 1e-2


class Pose(NamedTuple):
    centre: Float[Array, "... 2"]  # in pixels, down and across
    log_size: Float[Array, "... 1"]  # of the square root of the object's area
    figure: Float[Array, "... channels"]
    ground: Float[Array, "... channels"]


def _inside(contrast: Array) -> Array:
    return jnp.clip((contrast - _FAINT) / (1 - 2 * _FAINT), 0, 1)


def measure(image: Image) -> tuple[Pose, Float[Array, "height width"]]:
    """Its pose, and each pixel's contrast with the ground, from 0 to 1."""
    border = jnp.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    ground = jnp.median(border, axis=0)
    contrast = jnp.linalg.norm(image - ground[None, None], axis=2)
    figure = image.reshape(contrast.size, -1)[contrast.argmax()]
    contrast /= contrast.max() + 1e-12
    inside = _inside(contrast)
    area = inside.sum() + 1e-6
    centre = ((jnp.indices(inside.shape) + 0.5) * inside[None]).sum(axis=(1, 2)) / area
    return Pose(centre, jnp.log(area)[None] / 2, figure, ground), contrast


def _warp(image: Array, shape: tuple[int, ...], old: Array, new: Array, zoom: Array) -> Array:
    """Zooms about the point `old`, and carries it to `new`. What comes into view is zero."""
    return jax.image.scale_and_translate(
        image, shape, (0, 1), jnp.repeat(zoom, 2), new - zoom * old, "cubic"
    )


def _sharpened(image: Array, gain: Array) -> Array:
    """With edges as steep as before the zoom. Or else blur would tell the new combinations."""
    low = high = image
    for window in [(_EDGE_WIDTH, 1, 1), (1, _EDGE_WIDTH, 1)]:
        low = lax.reduce_window(low, jnp.inf, lax.min, window, (1, 1, 1), "SAME")
        high = lax.reduce_window(high, -jnp.inf, lax.max, window, (1, 1, 1), "SAME")
    middle = (low + high) / 2
    return jnp.clip(middle + gain * (image - middle), low, high)


def close_up(image: Image, pose: Pose, contrast: Array, side: int) -> Float[Array, "side side _"]:
    """The object in the middle of a square, and at one size."""
    inside, offsets = (
        _inside(contrast),
        jnp.indices(contrast.shape) + 0.5 - pose.centre[:, None, None],
    )
    spread = (inside * jnp.square(offsets).sum(axis=0)).sum() / (inside.sum() + 1e-6)
    zoom = side / (_VIEW * jnp.sqrt(spread).clip(1))
    return _warp(
        image, (side, side, image.shape[2]), pose.centre, jnp.full(2, side / 2), zoom[None]
    )


def _keeps_pattern(
    distances: Float[Array, "samples samples"], label: Int[Array, " samples"]
) -> Bool[Array, ""]:
    """Whether most patterns have nearly as close a match in another class as in their own."""
    others = ~jnp.eye(len(label), dtype=bool)

    def nearest(wanted: Array) -> Array:
        return jnp.where(others & (wanted[:, None] == label[None]), distances, jnp.inf).min(axis=1)

    another = jnp.roll(label, 1)
    excess = jnp.where(another != label, nearest(another) - nearest(label), jnp.nan)
    return jnp.nanmedian(excess) <= _SAME_PATTERN * distances.mean()


def fit_poses(batch: Batch, classes: tuple[int, ...]) -> PyTree:
    """Finds what each label does to the pose, and which labels do nothing else.

    ```
    pose = mean + effect_1[y_1] + ... + effect_K[y_K] + residual        by least squares
    ```

    A label *moves* the object if its effect outweighs the residual in some part of the pose, and
    its classes have the same patterns. Nothing says which label is which, and nothing is trained.

    Args:
        batch: Some thousands of images `(samples, height, width, channels)` in a random order,
            and their labels `(samples, components)`. Time and memory grow with their square.
        classes: For each component, their number.

    Returns:
        For `move_poses`: for each component its `effects`, and its `counts` of samples by class;
        and `moves`, of shape `(components,)`, which is 1 for a label that moves the object.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import transfer
        >>> places = jnp.arange(40) % 4
        >>> dots = jnp.zeros((40, 8, 8, 1)).at[jnp.arange(40), 3, 2 + places].set(1)
        >>> transfer.fit_poses((dots, places[:, None]), (4,))["moves"].tolist()
        [1.0]
    """
    x, labels = batch
    chex.assert_shape([x, labels], [(None, None, None, None), (len(x), len(classes))])
    poses, contrasts = jax.vmap(measure)(x)
    look = functools.partial(close_up, side=_COMPARED_SIDE)
    patterns = jax.vmap(look)(contrasts[..., None], poses, contrasts).reshape(len(x), -1)
    norms = jnp.square(patterns).sum(axis=1)
    distances = jnp.maximum(norms[:, None] + norms[None] - 2 * patterns @ patterns.T, 1e-3)

    given = [jax.nn.one_hot(*pair) for pair in zip(labels.T, classes, strict=True)]
    design, measured = jnp.hstack(given), jnp.hstack(poses)
    measured -= measured.mean(axis=0, keepdims=True)
    if design.shape[1] > len(x):  # the same solution, from the smaller system
        gram = design @ design.T + _RIDGE * jnp.eye(len(x))
        solved = design.T @ jnp.linalg.solve(gram, measured)
    else:
        gram = design.T @ design + _RIDGE * jnp.eye(design.shape[1])
        solved = jnp.linalg.solve(gram, design.T @ measured)
    residual = (measured - design @ solved).var(axis=0) + 1e-3 * measured.var(axis=0) + 1e-9
    effects = [solved[sum(classes[:k]) : sum(classes[: k + 1])] for k in range(len(classes))]
    moves = [
        (effect[label].var(axis=0) > residual).any() & _keeps_pattern(distances, label)
        for effect, label in zip(effects, labels.T, strict=True)
    ]
    counts = [one_hot.sum(axis=0) for one_hot in given]
    return {"effects": effects, "counts": counts, "moves": jnp.array(moves, jnp.float32)}


def balance_patterns(
    key: PRNGKeyArray, fitted: PyTree, batch: Batch, size: int
) -> tuple[Array, Array]:
    """So many of the batch, drawn so that the labels that do not move have even classes."""
    x, labels = batch
    rarity = sum(
        (moves - 1) * jnp.log(jnp.maximum(counts[label], 1))
        for moves, counts, label in zip(fitted["moves"], fitted["counts"], labels.T, strict=True)
    )
    rows = jax.random.categorical(key, rarity, shape=(size,))
    return x[rows], labels[rows]


def move_poses(
    key: PRNGKeyArray, fitted: PyTree, batch: Batch, real_share: float = 0.2
) -> tuple[Images, Labels]:
    """A batch in which each label that moves the object is drawn anew, and its image follows.

    The real image is shifted, zoomed and recoloured by the difference of the labels' effects, so
    it keeps its pattern and its residual. Classes are drawn uniformly, whatever the other labels.

    Args:
        key: For the new labels.
        fitted: From `fit_poses`.
        batch: Images `(samples, height, width, channels)` and labels `(samples, components)`.
        real_share: The share of the batch that stays as it is.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> places = jnp.arange(40) % 4
        >>> dots = jnp.zeros((40, 8, 8, 1)).at[jnp.arange(40), 3, 2 + places].set(1)
        >>> batch = dots, places[:, None]
        >>> fitted = transfer.fit_poses(batch, (4,))
        >>> x, labels = transfer.move_poses(jax.random.key(0), fitted, batch, real_share=0.0)
        >>> bool((x[:, 3, :, 0].argmax(axis=1) == 2 + labels[:, 0]).all())
        True
    """
    x, labels = batch
    chex.assert_shape([x, labels], [(None, None, None, None), (len(x), len(fitted["effects"]))])
    kept, columns, change = round(real_share * len(x)), [], jnp.zeros(())
    for k, (effect, counts) in enumerate(zip(fitted["effects"], fitted["counts"], strict=True)):
        old, is_known = labels[kept:, k], counts > 0
        drawn = jax.random.categorical(stream(key, "labels", k), jnp.log(is_known), shape=old.shape)
        columns.append(jnp.where((fitted["moves"][k] > 0) & is_known[old], drawn, old))
        change += effect[columns[-1]] - effect[old]

    def move(image: Array, change: Array) -> Array:
        by = Pose(*jnp.split(change, [2, 3, 3 + image.shape[2]]))
        pose, contrast = measure(image)
        alone = image - pose.ground[None, None]
        alone += contrast[..., None] * (by.figure - by.ground)[None, None]
        moved = _warp(
            alone, image.shape, pose.centre, pose.centre + by.centre, jnp.exp(by.log_size)
        )
        # Cubic interpolation overshoots at edges.
        lowest, highest = (f(alone, axis=(0, 1), keepdims=True) for f in (jnp.min, jnp.max))
        moved = _sharpened(moved.clip(lowest, highest), jnp.exp(by.log_size[0]).clip(1))
        return moved + (pose.ground + by.ground)[None, None]

    moved, new_labels = jax.vmap(move)(x[kept:], change), jnp.stack(columns, axis=1)
    return jnp.concatenate([x[:kept], moved]), jnp.concatenate([labels[:kept], new_labels])
