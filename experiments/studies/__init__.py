"""The studies that go beyond the papers' own tables and figures.

`study.py` runs a study by its name here, which is also the name of its table in the docs.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cells import Cell

from studies import (
    baselines,
    choices,
    costs,
    exposure,
    fine_tuning,
    grammars,
    meta_differences,
    meta_learners,
    probes,
    recombination,
    shown_alone,
    support_readings,
    transfer_readings,
)


class Study(NamedTuple):
    """A set of cells that answers one question.

    Attributes:
        plan: Lists the cells for a preset. Its docstring is the study's `--help`.
        preset: The preset of the published results.
        write_data: Writes any data files that the cells read.
    """

    plan: Callable[[str], list[Cell]]
    preset: str = "quick"
    write_data: Callable[[], None] | None = None


STUDIES = {
    "ablations": Study(meta_differences.ablations),
    "lakes-pool": Study(meta_differences.lakes_pool, "paper", meta_differences.write_lakes_pool),
    "one-task": Study(meta_differences.one_task),
    "several-tasks": Study(meta_differences.several_tasks),
    "larger-model": Study(meta_differences.larger_model),
    "distinct-lines": Study(
        meta_differences.distinct_lines, write_data=meta_differences.write_distinct_lines
    ),
    "every-word": Study(meta_differences.every_word),
    "unfitted": Study(meta_differences.unfitted),
    "hold-out": Study(exposure.hold_out),
    "align": Study(meta_learners.align),
    "fit": Study(meta_learners.fit),
    "controls": Study(meta_learners.controls),
    "longer": Study(meta_learners.longer),
    "splits": Study(meta_learners.splits),
    "languages": Study(meta_learners.languages, write_data=meta_learners.write_languages),
    "baseline-checks": Study(baselines.checks),
    "geca-settings": Study(baselines.geca_settings),
    "rare-words": Study(baselines.rare_words),
    "baselines": Study(baselines.table),
    "grammar": Study(grammars.benchmarks, write_data=grammars.write_data),
    "grammar-ablations": Study(grammars.ablations, write_data=grammars.write_data),
    "pretrained": Study(fine_tuning.benchmarks),
    "readings": Study(transfer_readings.on_validation, "paper"),
    "colored-mixed": Study(transfer_readings.colored_mixed, "paper"),
    "noise": Study(transfer_readings.noise, "paper"),
    "recombine": Study(recombination.three_tasks, "paper"),
    "recombine-ablations": Study(recombination.ablations),
    "elsewhere": Study(recombination.elsewhere),
    "beyond-sums": Study(recombination.beyond_sums, write_data=recombination.write_rotated),
    "pose-extractor": Study(recombination.pose_extractor),
    "real-data": Study(probes.real_data),
    "ridge-ablations": Study(probes.ablations),
    "synthetic-probes": Study(probes.synthetic, write_data=recombination.write_rotated),
}
MEASUREMENTS: dict[str, Callable[[Sequence[str]], None]] = {
    "audit": exposure.audit,
    "shown-alone": shown_alone.measure,
    "support-readings": support_readings.measure,
    "choices": choices.measure,
    "cost": costs.transfer_cost,
    "memory": costs.memory,
    "data-size": costs.data_size,
    "grammar-cost": costs.grammar_cost,
    "photographs": costs.photographs,
}
"""These studies have no cells. Each parses its own flags, and writes its results as JSON."""
