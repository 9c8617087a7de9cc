"""Why meta seq2seq does not fit row I: too short a training, or another reading of its family."""

import cells

import compjax
from compjax.config import Role


def plan(preset: str) -> list[cells.Cell]:
    usual = compjax.meta_config(row="I", preset=preset)
    # A row fixes its family, so another family has the row's settings and not its name.
    apart = usual.select(Role.TRAINING, Role.EVALUATION) | {
        "command_words": [["verbs"], ["and", "after"]]
    }
    planned = [
        cells.meta("I, connectives apart", None, preset, "connectives-apart", **apart),
        cells.meta(
            "I, five times the episodes", "I", preset, "longer", episodes=5 * usual.episodes
        ),
    ]
    return [cell._replace(seeds=1) for cell in planned]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
