"""The style, the colours and the file output that all figures share."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

# These colours are from Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
# These markers show our results and a paper's results.
OURS: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 5}
PAPERS: dict[str, Any] = {"color": ORANGE, "marker": "D", "markersize": 6}


class Picture(NamedTuple):
    """A figure with its caption. Its files are named after `name`."""

    name: str
    caption: str
    figure: Figure

    def saved(self, kind: str) -> bytes:
        """Returns the figure as a `png` or `pdf` file. It has no date, so it is reproducible."""
        file = io.BytesIO()
        undated = {"CreationDate": None} if kind == "pdf" else None
        self.figure.savefig(file, format=kind, dpi=130, metadata=undated)
        return file.getvalue()


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Sets Matplotlib's style. Figures must be both drawn and saved inside this context.

    It also turns off math text, so that a dollar sign in a user's label is shown as it is.
    """
    settings = {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 9,
        "figure.constrained_layout.use": True,
        "font.size": 9,
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "text.parse_math": False,
        "text.usetex": False,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def wrapped(text: str, width: int, lines: int = 3) -> str:
    """Wraps a label, and cuts it off with an ellipsis if it needs more than `lines` lines."""
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …", break_on_hyphens=False)
