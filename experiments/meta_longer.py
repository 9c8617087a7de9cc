"""Three times the episodes for align, where it misses an aim and does not fit its training tasks.

COGS is read as in `meta_splits.py`.
"""

import cells
import meta_learners
import meta_splits

_UNFITTED = ("J", "cogs-lexical, align")


def plan(preset: str) -> list[cells.Cell]:
    return [
        cell._replace(
            folder=f"{cell.folder}-longer",
            config=cell.config.replace(episodes=3 * cell.config.episodes),
        )
        for cell in meta_learners.rows(preset, "align") + meta_splits.plan(preset)
        if cell.title in _UNFITTED
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
