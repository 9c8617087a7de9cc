"""Generating images with new combinations of labels by moving, scaling and recolouring one object.

The setting `recombine="factors"` selects this augmentation. In data sets such as dSprites, an image
shows one object on a plain background. It has one label for each *component*, such as the object's
shape, size or position. These components are not separate parts that could be cut out and swapped
between images. But a square on the left can be turned into a square on the right.

The *pose* of an image is the object's centre, size and colour, and the colour of the background. It
is measured directly from the pixels. The *pattern* is what remains without the pose: a grey
close-up of the object, centred and at a standard size.

1. `fit_poses` regresses the pose on the labels. It finds the labels that *move* the object, which
   means that they change its pose and not its pattern. On dSprites these are scale and position,
   and not shape or angle.
2. `move_poses` draws new values for those labels, and transforms each real image to match.

Labels that do not move the object keep the combinations that they have in the training set.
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

# A pixel with less than this share of the image's greatest contrast counts as background.
_FAINT = 0.2
# The side of a close-up is this multiple of the object's root mean square radius.
_CLOSE_UP_SPAN = 4.6
# Patterns are compared at this many pixels a side. So low a resolution hides the blur that comes
# from enlarging a small object.
_PATTERN_SIDE = 12
# Classes count as alike if they differ by at most this share of the mean distance between patterns.
_SAME_PATTERN = 0.12
# A zoom blurs an edge over at most this many pixels.
_EDGE_WIDTH = 5
# The ridge penalty of the regression from labels to poses.
_RIDGE = 1e-2


class Pose(NamedTuple):
    """The position, size and colours of the object in an image."""

    centre: Float[Array, "... 2"]  # row and column, in pixels
    log_size: Float[Array, "... 1"]  # the logarithm of the square root of the object's area
    colour: Float[Array, "... channels"]
    background: Float[Array, "... channels"]


def _object_mask(contrast: Array) -> Array:
    """Returns a soft mask, which is 0 on the background and 1 on the object."""
    return jnp.clip((contrast - _FAINT) / (1 - 2 * _FAINT), 0, 1)


def measure(image: Image) -> tuple[Pose, Float[Array, "height width"]]:
    """Returns an image's pose, and each pixel's contrast with the background, from 0 to 1.

    The background colour is the median of the border. The object's colour is that of the pixel with
    the greatest contrast.
    """
    border = jnp.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    background = jnp.median(border, axis=0)
    contrast = jnp.linalg.norm(image - background[None, None], axis=2)
    colour = image.reshape(contrast.size, -1)[contrast.argmax()]
    contrast /= contrast.max() + 1e-12
    mask = _object_mask(contrast)
    area = mask.sum() + 1e-6
    centre = ((jnp.indices(mask.shape) + 0.5) * mask[None]).sum(axis=(1, 2)) / area
    return Pose(centre, jnp.log(area)[None] / 2, colour, background), contrast


def _warp(image: Array, shape: tuple[int, ...], old: Array, new: Array, zoom: Array) -> Array:
    """Zooms around the point `old`, and shifts that point to `new`. Uncovered pixels are zero."""
    return jax.image.scale_and_translate(
        image, shape, (0, 1), jnp.repeat(zoom, 2), new - zoom * old, "cubic"
    )


def _sharpened(image: Array, gain: Array) -> Array:
    """Steepens the edges of a zoomed image by the factor `gain`.

    Otherwise a classifier trained on these images could use blur as a shortcut to recognize the
    combinations of labels that occur only in generated images.
    """
    low = high = image
    for window in [(_EDGE_WIDTH, 1, 1), (1, _EDGE_WIDTH, 1)]:
        low = lax.reduce_window(low, jnp.inf, lax.min, window, (1, 1, 1), "SAME")
        high = lax.reduce_window(high, -jnp.inf, lax.max, window, (1, 1, 1), "SAME")
    middle = (low + high) / 2
    return jnp.clip(middle + gain * (image - middle), low, high)


def close_up(image: Image, pose: Pose, contrast: Array, side: int) -> Float[Array, "side side _"]:
    """Returns a square image in which the object is centred and scaled to a standard size."""
    mask = _object_mask(contrast)
    offsets = jnp.indices(contrast.shape) + 0.5 - pose.centre[:, None, None]
    squared_radius = (mask * jnp.square(offsets).sum(axis=0)).sum() / (mask.sum() + 1e-6)
    zoom = side / (_CLOSE_UP_SPAN * jnp.sqrt(squared_radius).clip(1))
    shape = side, side, image.shape[2]
    return _warp(image, shape, pose.centre, jnp.full(2, side / 2), zoom[None])


def _keeps_pattern(
    distances: Float[Array, "samples samples"], label: Int[Array, " samples"]
) -> Bool[Array, ""]:
    """Returns whether the classes of one label all have the same patterns.

    They do if most patterns have nearly as close a match in another class as in their own class.
    """
    others = ~jnp.eye(len(label), dtype=bool)

    def nearest_in(classes: Array) -> Array:
        return jnp.where(others & (classes[:, None] == label[None]), distances, jnp.inf).min(axis=1)

    other_class = jnp.roll(label, 1)  # This is a random class, since the order is random.
    excess = jnp.where(other_class != label, nearest_in(other_class) - nearest_in(label), jnp.nan)
    return jnp.nanmedian(excess) <= _SAME_PATTERN * distances.mean()


def _pattern_distances(poses: Pose, contrasts: Array) -> Float[Array, "samples samples"]:
    """Returns the squared distance between the patterns of every two images."""
    crop = functools.partial(close_up, side=_PATTERN_SIDE)
    patterns = jax.vmap(crop)(contrasts[..., None], poses, contrasts).reshape(len(contrasts), -1)
    norms = jnp.square(patterns).sum(axis=1)
    return jnp.maximum(norms[:, None] + norms[None] - 2 * patterns @ patterns.T, 1e-3)


def _ridge_regression(design: Array, targets: Array) -> Array:
    """Returns the coefficients, from the dual system if that is smaller than the primal one."""
    samples, features = design.shape
    if features > samples:
        gram = design @ design.T + _RIDGE * jnp.eye(samples)
        return design.T @ jnp.linalg.solve(gram, targets)
    gram = design.T @ design + _RIDGE * jnp.eye(features)
    return jnp.linalg.solve(gram, design.T @ targets)


def fit_poses(batch: Batch, classes: tuple[int, ...]) -> PyTree:
    """Estimates how each label affects the pose of an object, and which labels do nothing else.

    The *pose* is the object's centre, log size and colour, and the background colour. A ridge
    regression gives each class of each label an additive effect on it:

    ```
    pose = mean + effect_1[y_1] + ... + effect_K[y_K] + residual
    ```

    A label *moves* the object if two things hold. Its effect has more variance than the residual in
    some entry of the pose, and its classes look alike once the pose is removed. The function is not
    told what any label means, and it trains no network.

    Args:
        batch: A few thousand images `(samples, height, width, channels)` in a random order, and
            their labels `(samples, components)`. Time and memory are quadratic in the number of
            images.
        classes: The number of classes of each component.

    Returns:
        A dict for `move_poses`. For each component, `effects` holds the effect of each class,
        `counts` holds the number of samples in each class, and `moves` holds 1 if the label moves
        the object and 0 otherwise.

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
    distances = _pattern_distances(poses, contrasts)
    one_hots = [jax.nn.one_hot(*pair) for pair in zip(labels.T, classes, strict=True)]
    design, targets = jnp.hstack(one_hots), jnp.hstack(poses)
    targets -= targets.mean(axis=0, keepdims=True)
    coefficients = _ridge_regression(design, targets)
    # The floor keeps a negligible effect from counting when the fit is nearly exact.
    residual = (targets - design @ coefficients).var(axis=0) + 1e-3 * targets.var(axis=0) + 1e-9
    effects = [coefficients[sum(classes[:k]) : sum(classes[: k + 1])] for k in range(len(classes))]
    moves = [
        (effect[label].var(axis=0) > residual).any() & _keeps_pattern(distances, label)
        for effect, label in zip(effects, labels.T, strict=True)
    ]
    counts = [one_hot.sum(axis=0) for one_hot in one_hots]
    return {"effects": effects, "counts": counts, "moves": jnp.array(moves, jnp.float32)}


def balance_patterns(
    key: PRNGKeyArray, fitted: PyTree, batch: Batch, size: int
) -> tuple[Array, Array]:
    """Resamples `size` images to balance the classes of each label that does not move the object.

    `move_poses` balances the other labels, because it draws them uniformly.
    """
    x, labels = batch
    # Each label that does not move the object divides the weight by the size of its class.
    log_weights = sum(
        (moves - 1) * jnp.log(jnp.maximum(counts[label], 1))
        for moves, counts, label in zip(fitted["moves"], fitted["counts"], labels.T, strict=True)
    )
    rows = jax.random.categorical(key, log_weights, shape=(size,))
    return x[rows], labels[rows]


def _move(image: Array, change: Array) -> Array:
    """Adds `change`, which is a flattened `Pose`, to the pose of the object in an image."""
    delta = Pose(*jnp.split(change, [2, 3, 3 + image.shape[2]]))
    pose, contrast = measure(image)
    foreground = image - pose.background[None, None]
    foreground += contrast[..., None] * (delta.colour - delta.background)[None, None]
    new_centre = pose.centre + delta.centre
    moved = _warp(foreground, image.shape, pose.centre, new_centre, jnp.exp(delta.log_size))
    # Cubic interpolation overshoots at edges, so the result is clipped to the original range.
    lowest = foreground.min(axis=(0, 1), keepdims=True)
    highest = foreground.max(axis=(0, 1), keepdims=True)
    moved = _sharpened(moved.clip(lowest, highest), jnp.exp(delta.log_size[0]).clip(1))
    return moved + (pose.background + delta.background)[None, None]


def move_poses(
    key: PRNGKeyArray, fitted: PyTree, batch: Batch, real_share: float = 0.2
) -> tuple[Images, Labels]:
    """Redraws each label that moves the object, and transforms the images to match.

    Each real image is shifted, zoomed and recoloured by the difference between the effects of its
    new and old labels. It therefore keeps its shape, and any variation that the labels do not
    explain. New classes are drawn uniformly, and independently of the other labels.

    Args:
        key: The random key for the new labels.
        fitted: The result of `fit_poses`.
        batch: Images `(samples, height, width, channels)` and labels `(samples, components)`.
        real_share: The share of the batch that is left unchanged.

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
    kept = round(real_share * len(x))
    columns, change = [], jnp.zeros(())
    for k, (effect, counts) in enumerate(zip(fitted["effects"], fitted["counts"], strict=True)):
        # A class that `fit_poses` never saw has no effect to apply, so it is not drawn or changed.
        old, is_known = labels[kept:, k], counts > 0
        drawn = jax.random.categorical(stream(key, "labels", k), jnp.log(is_known), shape=old.shape)
        columns.append(jnp.where((fitted["moves"][k] > 0) & is_known[old], drawn, old))
        change += effect[columns[-1]] - effect[old]

    moved, new_labels = jax.vmap(_move)(x[kept:], change), jnp.stack(columns, axis=1)
    return jnp.concatenate([x[:kept], moved]), jnp.concatenate([labels[:kept], new_labels])
