"""From each seed's scores to `result.json` and `curves.json`, and back."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from compjax.datasets.files import natural_order
from compjax.experiment import Scores
from compjax.interface.job import Findings, Job, no_findings
from compjax.runner.store import curves, environment
from compjax.runner.store.checkpoints import Snapshot
from compjax.runner.store.formats import FORMAT
from compjax.scoring.answers import collect

Result = dict[str, Any]


class Outcome(NamedTuple):
    """One finished seed."""

    metrics: dict[str, float | None]  # in percent; all None if the seed diverged
    samples: dict[str, int]
    analysis: dict[str, float | None]  # in percent; None for a share of nothing
    examples: list[dict[str, str]]
    errors: list[dict[str, Any]]
    curves: dict[str, list[float | None]]
    search: dict[str, list[float | None]]
    environment: dict[str, Any]
    resumed_from_step: int
    breakdowns: dict[str, dict[str, tuple[float, int]]]  # by group: percent, of so many items
    kept_step: int


def to_outcome(
    job: Job, seed: int, snapshot: Snapshot, scores: Scores, resumed_from_step: int, kernels: str
) -> tuple[Outcome, Findings, bytes]:
    """With the seed's lines of `predictions.jsonl`."""
    finite = (
        bool(scores.finite)
        and curves.is_finite(snapshot.curves)
        and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(snapshot.state.params))
    )

    def percent(count: Any, total: Any) -> float | None:
        return 100 * int(count) / int(total) if finite and total else None

    findings = job.describe(scores.items) if finite else no_findings([])
    answers = job.answers(scores.answers) if finite else ()
    lines, tallies, marks = collect(seed, answers)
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
    """The mean and the sample deviation of the seeds that have a value."""
    values = [value for value in per_seed if value is not None]
    return {
        "mean": statistics.fmean(values) if values else None,
        "std": statistics.stdev(values) if len(values) > 1 else None,
        "per_seed": per_seed,
    }


def earliest_resume(steps: Iterable[int]) -> int:
    return min(filter(None, steps), default=0)


def _breakdowns(rows: Sequence[Outcome]) -> dict[str, Any]:
    """`by_case` and its like, and their `group_sizes`."""
    found: dict[str, Any] = {}
    sizes: dict[str, Any] = {}
    for name in dict.fromkeys(name for row in rows for name in row.breakdowns):
        per_seed = [row.breakdowns.get(name, {}) for row in rows]
        groups = sorted({group for each in per_seed for group in each}, key=natural_order)
        shares = {group: [each.get(group, (None, 0)) for each in per_seed] for group in groups}
        found[name] = {group: summarize([x for x, _ in each]) for group, each in shares.items()}
        sizes[name] = {group: [size for _, size in each] for group, each in shares.items()}
    return found | {"group_sizes": sizes}


def _remarks(job: Job, rows: Sequence[Outcome]) -> list[str]:
    """Asks the job for notes on the seeds' answers, giving it their shares as counts of items."""
    counts: dict[str, list[int]] = {}
    for row in rows:
        for name, share in row.analysis.items():
            if share is not None:
                count = round(share * row.samples.get("test_accuracy", 0) / 100)
                counts.setdefault(name, []).append(count)
    return list(job.remarks(counts))


def to_result(job: Job, outcomes: Mapping[int, Outcome]) -> Result:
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
        "resumed_from_step": earliest_resume(row.resumed_from_step for row in rows),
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
    per_seed = {str(seed): row.curves for seed, row in outcomes.items()}
    search = {str(seed): row.search for seed, row in outcomes.items()}
    return {"steps": curves.edges(job.steps)[1:].tolist(), "seeds": per_seed, "search": search}


def to_outcomes(result: Result, stored_curves: Mapping[str, Any] | None) -> dict[int, Outcome]:
    """The inverse of `to_result`, so that a result with no checkpoint can take more seeds."""
    per_seed, search = ((stored_curves or {}).get(name, {}) for name in ("seeds", "search"))
    return {
        seed: Outcome(
            {name: metric["per_seed"][index] for name, metric in result["metrics"].items()},
            result["samples"],
            {name: share["per_seed"][index] for name, share in result["analysis"].items()},
            result["examples"][index],
            result["errors"][index],
            per_seed.get(str(seed), {}),
            search.get(str(seed), {}),
            result["other_environments"].get(str(seed), result["environment"]),
            result["resumed_from_step"],
            {
                name: {
                    group: (result[name][group]["per_seed"][index], sizes[index])
                    for group, sizes in groups.items()
                    if sizes[index]
                }
                for name, groups in result["group_sizes"].items()
            },
            result["kept_steps"][index],
        )
        for index, seed in enumerate(result["seeds"])
    }
