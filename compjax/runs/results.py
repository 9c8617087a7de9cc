"""From each seed's outcome to `result.json` and `curves.json`, and back."""

import statistics
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from compjax.runs import curves
from compjax.runs.files import FORMAT
from compjax.runs.job import Job

Result = dict[str, Any]


class Outcome(NamedTuple):
    """One finished seed."""

    metrics: dict[str, float | None]  # in percent; all None if the seed diverged
    samples: dict[str, int]
    examples: list[dict[str, str]]
    curves: dict[str, list[float | None]]
    environment: dict[str, Any]
    resumed_from_step: int


def summarize(per_seed: list[float | None]) -> dict[str, Any]:
    """The mean and the sample deviation of the seeds that did not diverge."""
    values = [value for value in per_seed if value is not None]
    return {
        "mean": statistics.fmean(values) if values else None,
        "std": statistics.stdev(values) if len(values) > 1 else None,
        "per_seed": per_seed,
    }


def earliest_resume(steps: Iterable[int]) -> int:
    return min(filter(None, steps), default=0)


def to_result(job: Job, outcomes: Mapping[int, Outcome]) -> Result:
    rows = list(outcomes.values())
    last = rows[-1]
    return {
        "format": FORMAT,
        "config": job.config.to_json(),
        "environment": last.environment,
        "seeds": list(outcomes),
        "diverged": [seed for seed, row in outcomes.items() if None in row.metrics.values()],
        "resumed_from_step": earliest_resume(row.resumed_from_step for row in rows),
        "metrics": {name: summarize([row.metrics[name] for row in rows]) for name in last.metrics},
        "samples": last.samples,
        "paper": job.config.paper,
        "notes": list(job.notes),
        "examples": [row.examples for row in rows],
        "other_environments": {
            str(seed): row.environment
            for seed, row in outcomes.items()
            if row.environment != last.environment
        },
    }


def to_curves(job: Job, outcomes: Mapping[int, Outcome]) -> dict[str, Any]:
    per_seed = {str(seed): row.curves for seed, row in outcomes.items()}
    return {"steps": curves.edges(job.steps)[1:].tolist(), "seeds": per_seed}


def to_outcomes(result: Result, stored_curves: Mapping[str, Any] | None) -> dict[int, Outcome]:
    """The inverse of `to_result`, so that a result with no checkpoint can take more seeds."""
    per_seed = stored_curves["seeds"] if stored_curves else {}
    return {
        seed: Outcome(
            {name: metric["per_seed"][index] for name, metric in result["metrics"].items()},
            result["samples"],
            result["examples"][index],
            per_seed.get(str(seed), {}),
            result["other_environments"].get(str(seed), result["environment"]),
            result["resumed_from_step"],
        )
        for index, seed in enumerate(result["seeds"])
    }
