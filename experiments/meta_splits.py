"""The paper's learner and our best on SCAN's other splits, and on COGS.

COGS is read from cogs/ in the current folder: train.tsv.gz, and its generalization set in two
parts, gen_lexical.tsv.gz and gen_structural.tsv.gz.
"""

from typing import Any

import cells

_AUTO = {"command_words": "auto", "target_words": "auto"}
_COGS = {
    "train": "cogs/train.tsv.gz",
    **{"command_words": "none", "target_words": "none", "hold_out": "none"},
    **{"train_support": "safe", "test_support": "safe", "query_size": 1, "eval_samples": 2_000},
}
SPLITS: dict[str, dict[str, Any]] = {
    "add-jump": _AUTO,
    "add-turn-left": _AUTO | {"split": "addprim_turn_left"},
    "around-right": _AUTO | {"split": "template_around_right"},
    **{name: _AUTO | {"split": name} for name in ("length", "mcd1", "mcd2", "mcd3")},
    "cogs-lexical": _COGS | {"test": "cogs/gen_lexical.tsv.gz", "support_size": 24},
    "cogs-structural": _COGS | {"test": "cogs/gen_structural.tsv.gz", "support_size": 64},
}


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.meta(
            f"{name}, {learner}", None, preset, f"{learner}-{name}", learner=learner, **settings
        )._replace(seeds=3)
        for name, settings in SPLITS.items()
        for learner in ("meta-seq2seq", "align", *["seq2seq"] * (name == "cogs-lexical"))
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
