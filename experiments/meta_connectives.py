"""Why meta seq2seq does not fit rows I and J: too short a training, or another family for I."""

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
        *(cells.longer(f"{row}, longer", row, preset, times=5) for row in "IJ"),
    ]
    return [cell._replace(seeds=1) for cell in planned]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
