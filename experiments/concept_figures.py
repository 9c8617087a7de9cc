"""Draws the two diagrams of docs/concepts.md, one for each method. It takes seconds."""

import argparse
import itertools
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from compjax.report import drawing

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
DATA, NETWORK, METHOD = "#777777", drawing.BLUE, drawing.ORANGE  # the colours of the boxes

Point = tuple[float, float]


class Box(NamedTuple):
    """A rectangle, given by its centre and its size in inches."""

    x: float
    y: float
    width: float
    height: float

    def side(self, across: int, up: int, shift: float = 0) -> Point:
        """Returns the middle of a side, such as (1, 0) for the right one, moved along that side."""
        return (
            self.x + across * self.width / 2 + abs(up) * shift,
            self.y + up * self.height / 2 + abs(across) * shift,
        )


LEFT, RIGHT, TOP, BOTTOM = (-1, 0), (1, 0), (0, 1), (0, -1)


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """Returns a blank figure whose coordinates are inches from its lower left corner."""
    figure = Figure((width, height))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    return figure, axes


def draw_box(axes: Axes, box: Box, colour: str, title: str, text: str = "") -> Box:
    """Draws a box with a bold title. The text of a data box is set in a fixed-width font."""
    corner = box.x - box.width / 2, box.y - box.height / 2
    fill = to_rgba(colour, 0.14)
    axes.add_patch(
        FancyBboxPatch(corner, *box[2:], "round,pad=0,rounding_size=0.06", fc=fill, ec=colour)
    )
    title_height = box.y + box.height / 2 - 0.17 if text else box.y
    axes.text(box.x, title_height, title, ha="center", va="center", weight="bold")
    family, alignment = ("monospace", "left") if colour == DATA else ("sans-serif", "center")
    axes.text(box.x, box.y - 0.12, text, ha="center", va="center", ma=alignment, family=family)
    return box


def draw_arrow(axes: Axes, start: Point, end: Point) -> None:
    """Draws a straight arrow."""
    style = {"arrowstyle": "-|>", "color": "black", "shrinkA": 1, "shrinkB": 1}
    axes.annotate("", end, start, arrowprops=style)


def draw_chain(axes: Axes, *boxes: Box) -> None:
    """Draws an arrow from each box to the next one on its right."""
    for first, second in itertools.pairwise(boxes):
        draw_arrow(axes, first.side(*RIGHT), second.side(*LEFT))


def draw_heading(axes: Axes, y: float, title: str, text: str) -> None:
    """Draws the title of one half of a diagram, with one sentence that explains it."""
    axes.text(0.1, y, title, weight="bold", size=11)
    axes.text(1.0, y, text, size=10)


def draw_answering(axes: Axes, support: Box, query: Box, y: float, text: str) -> None:
    """Draws the learner, which reads a support and a query, and the box with its answer."""
    learner = draw_box(axes, Box(6.4, y, 0.8, 0.6), NETWORK, "Learner")
    answer = draw_box(axes, Box(7.75, y, 1.3, 0.6), DATA, "Right answer", text)
    draw_arrow(axes, support.side(*RIGHT), learner.side(*LEFT, 0.1))
    draw_arrow(axes, query.side(*RIGHT), learner.side(*LEFT, -0.1))
    draw_chain(axes, learner, answer)


def meta_diagram() -> drawing.Picture:
    """Draws one training episode and one test command of the meta method."""
    figure, axes = canvas(8.5, 5.9)
    draw_heading(axes, 5.6, "Training", "Each episode gives the verbs new meanings.")
    lines = [
        "jump          → I_JUMP",
        "look twice    → I_LOOK I_LOOK",
        "walk and run  → I_WALK I_RUN",
        "look and walk → I_LOOK I_WALK",
    ]
    pairs = draw_box(axes, Box(1.3, 4.88, 2.4, 1.0), DATA, "Training pairs", "\n".join(lines))
    lines = [
        "The words look and walk swap.",
        "Each action becomes the next in",
        "JUMP, LOOK, RUN, WALK, JUMP.",
    ]
    task = draw_box(axes, Box(1.3, 3.6, 2.4, 0.95), METHOD, "Random permutations", "\n".join(lines))
    lines = [
        "jump         → I_LOOK",
        "walk twice   → I_RUN I_RUN",
        "look and run → I_JUMP I_WALK",
    ]
    support = draw_box(axes, Box(4.35, 4.6, 2.4, 0.9), DATA, "Support", "\n".join(lines))
    query = draw_box(axes, Box(4.35, 3.6, 2.4, 0.6), DATA, "Query", "walk and look → ?")
    draw_arrow(axes, pairs.side(*BOTTOM), task.side(*TOP))
    draw_arrow(axes, task.side(*RIGHT, 0.15), support.side(*LEFT))
    draw_chain(axes, task, query)
    draw_answering(axes, support, query, 4.1, "I_RUN I_JUMP")

    axes.axhline(2.85, color="#cccccc")
    draw_heading(
        axes, 2.45, "Test", "The verbs have their real meanings, and the weights stay fixed."
    )
    lines = [f"{verb:4} → I_{verb.upper()}" for verb in ("jump", "look", "run", "walk")]
    support = draw_box(axes, Box(4.35, 1.6, 2.4, 1.05), DATA, "Support", "\n".join(lines))
    query = draw_box(axes, Box(4.35, 0.55, 2.4, 0.6), DATA, "Query", "jump twice → ?")
    for box, text in [
        (support, "These come from the training set."),
        (query, "The training set never combines\n“jump” with another word."),
    ]:
        axes.text(3.0, box.y, text, ha="right", va="center", style="italic")
    draw_answering(axes, support, query, 1.1, "I_JUMP I_JUMP")
    return drawing.Picture("concept-meta", "The meta method.", figure)


def draw_classifier(axes: Axes, y: float, first: str, second: str) -> tuple[Box, Box]:
    """Draws the path from a sample to its labels, and returns the boxes of sample and latents."""
    sample = draw_box(axes, Box(0.65, y, 1.1, 0.6), DATA, "Sample", first + second)
    extractor = draw_box(axes, Box(2.05, y, 1.0, 0.6), NETWORK, "Extractor")
    latents = draw_box(
        axes, Box(4.2, y, 2.0, 0.8), DATA, "Latents", "z₁: first month\nz₂: second month"
    )
    predictor = draw_box(axes, Box(6.25, y, 1.0, 0.6), NETWORK, "Predictor")
    labels = draw_box(axes, Box(7.75, y, 1.3, 0.6), DATA, "Labels", f"{first}, {second}")
    draw_chain(axes, sample, extractor, latents, predictor, labels)
    return sample, latents


def transfer_diagram() -> drawing.Picture:
    """Draws the training and the test-time search of the transfer method."""
    figure, axes = canvas(8.5, 6.0)
    draw_heading(axes, 5.7, "Training", "All three networks learn from seen combinations.")
    _, latents = draw_classifier(axes, 5.05, "march", "may")
    decoder = draw_box(axes, Box(6.25, 4.15, 1.0, 0.6), NETWORK, "Decoder")
    rebuilt = draw_box(axes, Box(7.75, 4.15, 1.3, 0.6), DATA, "Reconstruction", "marchmay")
    draw_arrow(axes, latents.side(*RIGHT, -0.25), decoder.side(*LEFT))
    draw_chain(axes, decoder, rebuilt)

    axes.axhline(3.6, color="#cccccc")
    draw_heading(axes, 3.2, "Test", "On an unseen combination, a search corrects the latents.")
    sample, latents = draw_classifier(axes, 2.5, "june", "july")
    goals = (
        "Gradient descent changes z₁ and z₂, so that\n"
        "the decoder rebuilds the sample from them,\n"
        "and each stays near a latent in the memory."
    )
    search = draw_box(axes, Box(4.2, 0.75, 3.1, 1.1), METHOD, "Search", goals)
    decoder = draw_box(axes, Box(7.4, 1.15, 2.0, 0.4), NETWORK, "Decoder")
    memory = draw_box(
        axes, Box(7.4, 0.45, 2.0, 0.7), DATA, "Memory", "latents of 500\ntraining samples"
    )
    draw_arrow(axes, latents.side(*BOTTOM, -0.3), search.side(*TOP, -0.3))
    draw_arrow(axes, search.side(*TOP, 0.3), latents.side(*BOTTOM, 0.3))
    axes.text(3.8, 1.7, "the extractor's\nfirst guess", ha="right", va="center", style="italic")
    axes.text(4.6, 1.7, "corrected latents,\nfor the predictor", va="center", style="italic")
    axes.plot([sample.x, sample.x], [sample.side(*BOTTOM)[1], search.y], color="black", lw=1)
    draw_arrow(axes, (sample.x, search.y), search.side(*LEFT))
    draw_arrow(axes, decoder.side(*LEFT), search.side(*RIGHT, decoder.y - search.y))
    draw_arrow(axes, memory.side(*LEFT), search.side(*RIGHT, memory.y - search.y))
    return drawing.Picture("concept-transfer", "The transfer method.", figure)


def main() -> None:
    """Writes both diagrams as PNG files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FIGURES, help="the folder for the PNG files")
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    with drawing.style():
        for picture in (meta_diagram(), transfer_diagram()):
            (folder / f"{picture.name}.png").write_bytes(picture.saved("png"))


if __name__ == "__main__":
    main()
