"""What every figure shares: its style, its colours and how it is saved."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

# From Okabe and Ito's palette, whose colours stay apart under colour blindness.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
OURS: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 5}
PAPERS: dict[str, Any] = {"color": ORANGE, "marker": "D", "markersize": 6}


class Picture(NamedTuple):
    name: str  # for its files
    caption: str
    figure: Figure

    def saved(self, kind: str) -> bytes:
        file = io.BytesIO()
        undated = {"CreationDate": None} if kind == "pdf" else None
        self.figure.savefig(file, format=kind, dpi=130, metadata=undated)
        return file.getvalue()


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Draw and save within this. A dollar sign in a user's label is then only that."""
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
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …", break_on_hyphens=False)
