"""Why meta seq2seq does not fit row I: too short a training, or another reading of its family."""

import cells

import compjax


def plan(preset: str) -> list[cells.Cell]:
    usual = compjax.meta_config(row="I", preset=preset).episodes
    apart = [["verbs"], ["and", "after"]]
    planned = [
        cells.meta("I, connectives apart", "I", preset, "apart", command_words=apart),
        cells.meta("I, five times the episodes", "I", preset, "longer", episodes=5 * usual),
    ]
    return [cell._replace(seeds=1) for cell in planned]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
