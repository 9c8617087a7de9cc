"""Figures of a transfer run's samples and latents, drawn from its file `illustrations.npz`.

In the arrays of samples, labels and latents, index 0 of the first axis holds seen combinations, and
index 1 holds unseen ones.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from compjax.datasets.images.pictures import is_picture
from compjax.report.drawing import BLUE, ORANGE, Picture, wrapped

Arrays = Mapping[str, np.ndarray]
_HALVES = {"seen": (BLUE, "o"), "unseen": (ORANGE, "^")}


def _strip(*tiles: np.ndarray) -> np.ndarray:
    """Joins pictures side by side into one RGB picture, with white gaps between them."""
    rgb = [np.broadcast_to(np.clip(x, 0, 1), (*x.shape[:2], 3)).astype(float) for x in tiles]
    gap = np.ones((len(rgb[0]), max(1, rgb[0].shape[1] // 14), 3))
    return np.hstack([part for tile in rgb for part in (gap, tile)][1:])


def _grid(pictures: Sequence[Sequence[np.ndarray]], titles: Sequence[Sequence[str]]) -> Figure:
    """Lays out titled pictures in two rows, for the seen and the unseen combinations."""
    height, width, _ = pictures[0][0].shape
    cell = min(1.7, 1.1 * width / height)
    figure = Figure((0.4 + (cell + 0.3) * len(pictures[0]), 2 * (cell * height / width + 0.4)))
    grid = figure.subplots(2, len(pictures[0]), squeeze=False, gridspec_kw={"wspace": 0.1})
    for half, row, shown, texts in zip(_HALVES, grid, pictures, titles, strict=True):
        row[0].set_ylabel(half)
        for axes, picture, text in zip(row, shown, texts, strict=True):
            axes.imshow(picture, interpolation="nearest")
            axes.set(title=wrapped(text, int(14 * cell), 2), xticks=[], yticks=[], frame_on=False)
    return figure


def samples(arrays: Arrays) -> Iterator[Picture]:
    """Draws samples beside their true components, as in the paper's figures 1, 3 and 9."""
    if not is_picture(arrays["inputs"].shape[2:]):
        return
    inputs, hidden = arrays["inputs"], arrays.get("components")
    pictures = [
        [_strip(*(() if hidden is None else hidden[half, i]), x) for i, x in enumerate(row)]
        for half, row in enumerate(inputs)
    ]
    caption = "Each picture shows a sample under its labels."
    if hidden is not None:
        caption += " Its true components, which the model never sees, are to its left."
    yield Picture("samples", caption, _grid(pictures, arrays["labels"].tolist()))


def recovered(arrays: Arrays) -> Iterator[Picture]:
    """Draws samples above what the model recovers from them, as in the paper's figure 7."""
    if not is_picture(arrays["inputs"].shape[2:]) or "reconstructions" not in arrays:
        return

    def block(index: tuple[int, int]) -> np.ndarray:
        parts = arrays["recovered_components"][index] if "recovered_components" in arrays else []
        hidden = np.ones_like(parts)  # True components that are unknown are left white.
        if len(parts) and "components" in arrays:
            hidden = arrays["components"][index]
        top = _strip(arrays["inputs"][index], *hidden)
        bottom = _strip(arrays["reconstructions"][index], *parts)
        return np.vstack([top, np.ones_like(top[: max(1, len(top) // 14)]), bottom])

    count = arrays["inputs"].shape[1]
    pictures = [[block((half, i)) for i in range(count)] for half in range(2)]
    rows = zip(arrays["labels"].tolist(), arrays["predictions"].tolist(), strict=True)
    titles = [[f"{a} → {b}" for a, b in zip(*row, strict=True)] for row in rows]
    caption = (
        "Each title gives the true labels → the predicted labels. The upper row shows the input, "
        "followed by its true components if they are known. The lower row shows the model's "
        "reconstruction, followed by any components that it recovers."
    )
    yield Picture("components", caption, _grid(pictures, titles))


def chessboard(seen: np.ndarray) -> Iterator[Picture]:
    """Draws which pairs of labels are seen in training, as in the paper's figure 4."""
    if seen.shape[1] != 2 or seen.max() >= 100:
        return
    board = np.ones(seen.max(axis=0) + 1)
    board[*seen.T] = 0
    figure = Figure((3.4, 3.6))
    axes = figure.subplots()
    axes.imshow(board.T, cmap=ListedColormap([BLUE, ORANGE]), vmin=0, vmax=1, origin="lower")
    axes.set(xlabel="first label", ylabel="second label")
    axes.locator_params(integer=True)
    handles = [Patch(color=color, label=half) for half, (color, _) in _HALVES.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=2)
    caption = (
        "The grid shows which pairs of labels are seen in training. Ideal latents would form the "
        "same pattern, apart from the order of the rows and columns."
    )
    yield Picture("chessboard", caption, figure)


def latents(arrays: Arrays) -> Iterator[Picture]:
    """Plots the first two latents against each other after t-SNE, as in the paper's figure 6."""
    from sklearn.manifold import TSNE

    values = arrays["latents"].astype(np.float32)
    _, count, components, size = values.shape
    if components < 2 or count < 10 or not np.isfinite(values).all():
        return
    if not values.std(axis=(0, 1)).max(axis=1).all():  # t-SNE cannot embed a constant latent.
        return
    reducer = TSNE(1, perplexity=min(30, count / 5), random_state=0)
    x, y = (reducer.fit_transform(values[:, :, k].reshape(-1, size)).reshape(2, -1) for k in (0, 1))
    figure = Figure((3.6, 3.6))
    axes = figure.subplots()
    for index, (half, (color, marker)) in enumerate(_HALVES.items()):
        axes.scatter(x[index], y[index], 9, color, marker=marker, label=half, lw=0)
    axes.set(xlabel="first latent", ylabel="second latent", xticks=[], yticks=[])
    figure.legend(loc="outside upper center", ncols=2, markerscale=2)
    caption = (
        "Each point is a sample. The axes are the final latents of its first two components, each "
        "reduced to one dimension by t-SNE."
    )
    yield Picture("latents", caption, figure)


def everything(arrays: Arrays) -> Iterator[Picture]:
    """Yields every figure of this module that suits the run."""
    if "latents" in arrays:
        for picture in itertools.chain(samples(arrays), recovered(arrays), latents(arrays)):
            caption = f"{picture.caption} The figure comes from seed {arrays['seed']}."
            yield picture._replace(caption=caption)
        yield from chessboard(arrays["seen_combinations"])
