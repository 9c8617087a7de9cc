"""Why do some of our meta figures differ from the papers'?"""

from pathlib import Path
from typing import Any

import cells

import compjax
from compjax.datasets.named import scan_grammar, scan_splits
from compjax.datasets.text.pairs import scan_line

ABLATIONS = {
    "the whole model": ("", {}),
    "no support loss": ("no-support-loss", {"support_loss": False}),
    "no decoder attention": ("no-attention", {"attention": False}),
}


def ablations(preset: str) -> list[cells.Cell]:
    """Lake's ablations of meta seq2seq, on row A."""
    return [
        *(
            cells.meta(title, "A", preset, suffix, **settings)
            for title, (suffix, settings) in ABLATIONS.items()
        ),
        cells.meta("plain seq2seq", None, preset, "seq2seq", learner="seq2seq"),
    ]


LAKES_POOL = {half: Path("runs/all-of-scan", f"{half}.txt") for half in ("train", "test")}


def write_lakes_pool() -> None:
    lines = {"train": scan_grammar.commands(), "test": scan_splits.load("addprim_jump").test}
    for half, path in LAKES_POOL.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(scan_line(*map(" ".join, pair)) for pair in lines[half]), "utf-8")


def lakes_pool(preset: str) -> list[cells.Cell]:
    """Lake's ablations with episodes from all of SCAN, as his program draws them.

    The hold-out keeps the true meanings out of training. The files go to runs/all-of-scan/.
    """
    files = {half: path.as_posix() for half, path in LAKES_POOL.items()}
    return [
        cells.meta(
            f"{title}, all of SCAN", "A", preset, f"all-of-scan-{suffix}", **files, **changed
        )
        for title, (suffix, changed) in ABLATIONS.items()
        if changed
    ]


def several_tasks(preset: str) -> list[cells.Cell]:
    """Whether rows D and G come nearer the paper with several tasks in a step."""
    settings = {"tasks_per_step": 4, "episodes": 16_000 if preset == "quick" else 12_000}
    return [cells.meta(f"{row}, {preset}", row, preset, "four-tasks", **settings) for row in "DG"]


def larger_model(preset: str) -> list[cells.Cell]:
    """Does row I come nearer the paper with a model twice as wide, and four tasks in a step?"""
    return [cells.meta("I, width 128", "I", preset, "width-128", width=128)._replace(seeds=1)]


def every_word(preset: str) -> list[cells.Cell]:
    """Row J, which permutes every command word, with many tasks in a step and a long training.

    `quick` takes two hours on a CPU core. `paper` is for an accelerator.
    """
    episodes, seeds = {"quick": (600_000, 1), "paper": (2_400_000, 5)}[preset]
    cell = cells.meta("J, longer", "J", preset, "longer", tasks_per_step=16, episodes=episodes)
    return [cell._replace(seeds=seeds)]


def _row_k_budget(preset: str) -> dict[str, Any]:
    return {"tasks_per_step": 1, "episodes": compjax.meta_config(row="K", preset=preset).episodes}


def unfitted(preset: str) -> list[cells.Cell]:
    """Accuracy on the supports, where a training leaves many of its queries wrong."""
    budget = _row_k_budget(preset)
    planned = (cells.meta(f"{row}, unfitted", row, preset, "unfitted", **budget) for row in "5K")
    return [cell._replace(seeds=1) for cell in planned]


def one_task(preset: str) -> list[cells.Cell]:
    """The rows with connectives, with one task in a step and the episodes of row K."""
    budget = _row_k_budget(preset)
    planned = [cells.meta(f"{row}, {preset}", row, preset, "one-task", **budget) for row in "I5"]
    if preset == "quick":
        longer = cells.meta(
            "I, quick, longer", "I", preset, "one-task-longer", **budget | {"episodes": 100_000}
        )
        planned.append(longer._replace(seeds=1))
    return planned
