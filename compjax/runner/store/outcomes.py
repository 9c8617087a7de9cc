"""Turns each seed's scores into an `Outcome`, and outcomes into `result.json` and `curves.json`."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from compjax.datasets.files import natural_order
from compjax.experiment import Scores
from compjax.interface.job import Findings, Job, no_findings
from compjax.runner.store import curves, environment
from compjax.runner.store.checkpoints import Snapshot
from compjax.runner.store.formats import FORMAT
from compjax.scoring.answers import summarize_answers

Result = dict[str, Any]
"""The contents of `result.json`."""


class Outcome(NamedTuple):
    """The scores of one finished seed, as its `outcome.json` stores them.

    Attributes:
        metrics: Each metric in percent. All are None if the seed diverged.
        samples: The number of items on which each metric was measured.
        analysis: Further percentages that explain the metrics. One that is out of zero items is
            None.
        examples: A few test items with their predictions.
        errors: The most common errors.
        curves: The learning curves.
        search: Percentages before the test-time search and after each of its steps, if there is a
            search.
        environment: The software, the hardware and the data checksums.
        resumed_from_step: The step from which training was resumed, or 0 if it was not.
        breakdowns: For each breakdown, such as `by_case`, the accuracy and the size of each group.
        kept_step: The step whose weights were scored.
    """

    metrics: dict[str, float | None]
    samples: dict[str, int]
    analysis: dict[str, float | None]
    examples: list[dict[str, str]]
    errors: list[dict[str, Any]]
    curves: dict[str, list[float | None]]
    search: dict[str, list[float | None]]
    environment: dict[str, Any]
    resumed_from_step: int
    breakdowns: dict[str, dict[str, tuple[float, int]]]
    kept_step: int


def to_outcome(
    job: Job, seed: int, snapshot: Snapshot, scores: Scores, resumed_from_step: int, kernels: str
) -> tuple[Outcome, Findings, bytes]:
    """Returns a seed's outcome, its findings, and its lines of `predictions.jsonl`."""
    finite = (
        bool(scores.finite)
        and curves.is_finite(snapshot.curves)
        and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.state.params))
    )

    def percent(count: Any, total: Any) -> float | None:
        return 100 * int(count) / int(total) if finite and total else None

    findings = job.describe(scores.items) if finite else no_findings([])
    answers = job.answers(scores.answers) if finite else ()
    lines, tallies, marks = summarize_answers(seed, answers)
    outcome = Outcome(
        metrics={name: percent(*share) for name, share in scores.counts.items()},
        samples={name: int(total) for name, (_, total) in scores.counts.items()},
        analysis={name: percent(*share) for name, share in scores.analysis.items()} | marks,
        examples=findings.examples,
        errors=findings.errors,
        curves=curves.means(snapshot.curves, job.steps),
        search={name: list(map(percent, *share)) for name, share in scores.search.items()},
        environment={
            **environment.describe(),
            "kernels": kernels,
            "matmul_precision": job.config.matmul_precision,
            "numerics": job.numerics,
            "data_checksums": dict(job.checksums),
            "fingerprint": job.fingerprint,
        },
        resumed_from_step=resumed_from_step,
        breakdowns={
            name: {group: (100 * right / total, total) for group, (right, total) in groups.items()}
            for name, groups in tallies.items()
        },
        kept_step=int(job.experiment.kept_step(snapshot.state)),
    )
    return outcome, findings, lines


def summarize(per_seed: list[float | None]) -> dict[str, Any]:
    """Returns the values with their mean and sample standard deviation, which ignore any None."""
    values = [value for value in per_seed if value is not None]
    return {
        "mean": statistics.fmean(values) if values else None,
        "std": statistics.stdev(values) if len(values) > 1 else None,
        "per_seed": per_seed,
    }


def _breakdowns(rows: Sequence[Outcome]) -> dict[str, Any]:
    """Returns the entries of a result for `by_case` and similar breakdowns, and `group_sizes`."""
    accuracies: dict[str, Any] = {}
    sizes: dict[str, Any] = {}
    for name in dict.fromkeys(name for row in rows for name in row.breakdowns):
        per_seed = [row.breakdowns.get(name, {}) for row in rows]
        accuracies[name], sizes[name] = {}, {}
        for group in sorted({group for groups in per_seed for group in groups}, key=natural_order):
            entries = [groups.get(group, (None, 0)) for groups in per_seed]
            accuracies[name][group] = summarize([percent for percent, _ in entries])
            sizes[name][group] = [size for _, size in entries]
    return accuracies | {"group_sizes": sizes}


def _remarks(job: Job, rows: Sequence[Outcome]) -> list[str]:
    """Returns the job's notes on the seeds' answers, after turning percentages back into counts."""
    counts: dict[str, list[int]] = {}
    for row in rows:
        for name, share in row.analysis.items():
            if share is not None:
                count = round(share * row.samples.get("test_accuracy", 0) / 100)
                counts.setdefault(name, []).append(count)
    return list(job.remarks(counts))


def to_result(job: Job, outcomes: Mapping[int, Outcome]) -> Result:
    """Returns the contents of `result.json` for these seeds."""
    rows = list(outcomes.values())
    last = rows[-1]
    return {
        "format": FORMAT,
        "name": job.name,
        "config": job.config.to_json(),
        "test_set": job.test_set.to_json(),
        "started_from": job.started_from and job.started_from["source"],
        "choice": job.choice,
        "environment": last.environment,
        "seeds": list(outcomes),
        "diverged": [seed for seed, row in outcomes.items() if None in row.metrics.values()],
        "resumed_from_step": min(filter(None, (row.resumed_from_step for row in rows)), default=0),
        "metrics": {name: summarize([row.metrics[name] for row in rows]) for name in last.metrics},
        "samples": last.samples,
        "analysis": {
            name: summarize([row.analysis.get(name) for row in rows])
            for name in dict.fromkeys(name for row in reversed(rows) for name in row.analysis)
        },
        **_breakdowns(rows),
        "kept_steps": [row.kept_step or job.steps for row in rows],
        "parts": dict(job.parts),
        "paper": {} if job.parts or job.started_from else job.config.paper,
        "notes": [*job.notes, *_remarks(job, rows)],
        "examples": [row.examples for row in rows],
        "errors": [row.errors for row in rows],
        "other_environments": {
            str(seed): row.environment
            for seed, row in outcomes.items()
            if row.environment != last.environment
        },
    }


def to_curves(job: Job, outcomes: Mapping[int, Outcome]) -> dict[str, Any]:
    """Returns the contents of `curves.json` for these seeds."""
    per_seed = {str(seed): row.curves for seed, row in outcomes.items()}
    search = {str(seed): row.search for seed, row in outcomes.items()}
    return {"steps": curves.edges(job.steps)[1:].tolist(), "seeds": per_seed, "search": search}


def to_outcomes(result: Result, stored_curves: Mapping[str, Any] | None) -> dict[int, Outcome]:
    """Recovers each seed's outcome from the contents of `result.json` and `curves.json`.

    This lets a run take more seeds even if its checkpoints have been deleted.
    """
    per_seed, search = ((stored_curves or {}).get(name, {}) for name in ("seeds", "search"))
    return {
        seed: Outcome(
            metrics={name: x["per_seed"][index] for name, x in result["metrics"].items()},
            samples=result["samples"],
            analysis={name: x["per_seed"][index] for name, x in result["analysis"].items()},
            examples=result["examples"][index],
            errors=result["errors"][index],
            curves=per_seed.get(str(seed), {}),
            search=search.get(str(seed), {}),
            environment=result["other_environments"].get(str(seed), result["environment"]),
            resumed_from_step=result["resumed_from_step"],
            breakdowns={
                name: {
                    group: (result[name][group]["per_seed"][index], sizes[index])
                    for group, sizes in groups.items()
                    if sizes[index]
                }
                for name, groups in result["group_sizes"].items()
            },
            kept_step=result["kept_steps"][index],
        )
        for index, seed in enumerate(result["seeds"])
    }
