"""Figures of a transfer run's samples and latents, from its illustrations.

Each array has the seen distribution first and the unseen one second.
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
    """Pictures side by side, in RGB, with white between them."""
    rgb = [np.broadcast_to(np.clip(x, 0, 1), (*x.shape[:2], 3)).astype(float) for x in tiles]
    gap = np.ones((len(rgb[0]), max(1, rgb[0].shape[1] // 14), 3))
    return np.hstack([part for tile in rgb for part in (gap, tile)][1:])


def _grid(pictures: Sequence[Sequence[np.ndarray]], titles: Sequence[Sequence[str]]) -> Figure:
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
    """The paper's figures 1, 3 and 9."""
    if not is_picture(arrays["inputs"].shape[2:]):
        return
    inputs, hidden = arrays["inputs"], arrays.get("components")
    pictures = [
        [_strip(*(() if hidden is None else hidden[half, i]), x) for i, x in enumerate(row)]
        for half, row in enumerate(inputs)
    ]
    caption = "Samples with their labels" + (
        ": the hidden components, then the input." if hidden is not None else "."
    )
    yield Picture("samples", caption, _grid(pictures, arrays["labels"].tolist()))


def recovered(arrays: Arrays) -> Iterator[Picture]:
    """The paper's figure 7."""
    if not is_picture(arrays["inputs"].shape[2:]) or "reconstructions" not in arrays:
        return

    def block(place: tuple[int, int]) -> np.ndarray:
        found = arrays["recovered_components"][place] if "recovered_components" in arrays else []
        hidden = np.ones_like(found)
        if len(found) and "components" in arrays:
            hidden = arrays["components"][place]
        top = _strip(arrays["inputs"][place], *hidden)
        bottom = _strip(arrays["reconstructions"][place], *found)
        return np.vstack([top, np.ones_like(top[: max(1, len(top) // 14)]), bottom])

    count = arrays["inputs"].shape[1]
    pictures = [[block((half, i)) for i in range(count)] for half in range(2)]
    rows = zip(arrays["labels"].tolist(), arrays["predictions"].tolist(), strict=True)
    titles = [[f"{a} → {b}" for a, b in zip(*row, strict=True)] for row in rows]
    caption = (
        "Labels → prediction. Above: the input, then any hidden components. Below: what the "
        "decoder or the separator recovers, as a whole and by component."
    )
    yield Picture("components", caption, _grid(pictures, titles))


def chessboard(seen: np.ndarray) -> Iterator[Picture]:
    """The paper's figure 4: which pairs of labels training has."""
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
    yield Picture("chessboard", "The ideal: the split of label pairs itself.", figure)


def latents(arrays: Arrays) -> Iterator[Picture]:
    """The paper's figure 6: each of the first two latents, reduced to one dimension."""
    from sklearn.manifold import TSNE

    values = arrays["latents"].astype(np.float32)
    _, count, components, size = values.shape
    if components < 2 or count < 10 or not np.isfinite(values).all():
        return
    if not values.std(axis=(0, 1)).max(axis=1).all():
        return
    reducer = TSNE(1, perplexity=min(30, count / 5), random_state=0)
    x, y = (reducer.fit_transform(values[:, :, k].reshape(-1, size)).reshape(2, -1) for k in (0, 1))
    figure = Figure((3.6, 3.6))
    axes = figure.subplots()
    for index, (half, (color, marker)) in enumerate(_HALVES.items()):
        axes.scatter(x[index], y[index], 9, color, marker=marker, label=half, lw=0)
    axes.set(xlabel="first latent", ylabel="second latent", xticks=[], yticks=[])
    figure.legend(loc="outside upper center", ncols=2, markerscale=2)
    yield Picture("latents", "The final latents, each reduced to one dimension by t-SNE.", figure)


def everything(arrays: Arrays) -> Iterator[Picture]:
    if "latents" in arrays:
        for picture in itertools.chain(samples(arrays), recovered(arrays), latents(arrays)):
            yield picture._replace(caption=f"{picture.caption} Seed {arrays['seed']}.")
        yield from chessboard(arrays["seen_combinations"])
