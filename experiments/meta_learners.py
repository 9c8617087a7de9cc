"""Our learners on every row of tables 2 and 3, and two controls for every learner."""

from typing import Any

import cells

ROWS = "ABCDEFGHIJK123456"
CONTROLS: dict[str, dict[str, Any]] = {
    "no permutations": {"command_words": "none", "target_words": "none", "hold_out": "none"},
    "mismatched supports": {"mismatched_support": True},
}


def rows(preset: str, learner: str) -> list[cells.Cell]:
    return [cells.meta(row, row, preset, learner, learner=learner) for row in ROWS]


def controls(preset: str) -> list[cells.Cell]:
    return [
        cells.meta(
            f"{learner}, {name}",
            None if "hold_out" in settings else "A",  # with no permutations it is no row
            preset,
            f"{learner}-{name.replace(' ', '-')}",
            learner=learner,
            **settings,
        )
        for learner in ("meta-seq2seq", "align", "fit")
        for name, settings in CONTROLS.items()
    ]


def plan(preset: str) -> list[cells.Cell]:
    return rows(preset, "align") + rows(preset, "fit") + controls(preset)


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
