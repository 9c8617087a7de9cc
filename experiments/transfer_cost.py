"""Times a training and a prediction of each transfer variant, at the `paper` preset.

    taskset -c 0 python experiments/transfer_cost.py [--out FILE]

It takes about four minutes. Run nothing else beside it.
"""

import argparse
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from benchmarking.harness import spread
from cells import RESULTS

import compjax
from compjax import api
from compjax.config import RunOptions
from compjax.runs.devices import Wave
from compjax.runs.environment import cpu_info
from compjax.runs.loop import scalars, seed_key
from compjax.transfer.sampling import sample

ROUNDS, TRAINED_SAMPLES = 5, 1_000


def _works(task: str, variant: str) -> dict[str, tuple[Callable[[], Any], float]]:
    """For each figure, some work and what its seconds are multiplied by."""
    config = compjax.transfer_config(task=task, variant=variant, preset="paper")
    kernels: Any = "tuned" if jax.default_backend() == "cpu" else "plain"
    job: Any = api.build(config, RunOptions(kernels=kernels))
    wave, steps = Wave.plan(1, 1), TRAINED_SAMPLES // config.batch_size
    data, hyper = wave.share(job.train_data), wave.stack([scalars(job.train_hyper)])
    state = wave.init(job.trainer, wave.stack([seed_key(0)]), hyper, data)
    params, search = jax.tree.map(lambda x: x[0], state.params), job.evaluator.search
    count, key = 8 if search.steps else 500, jax.random.key(0)
    x, _ = jax.jit(sample, static_argnums=1)(
        key, job.evaluator.composer, job.eval_data.unseen, jnp.arange(count)
    )
    memory = jax.random.normal(key, (config.memory_size, 2, config.latent_size))

    @jax.jit
    def predict(params: Any, memory: jax.Array, x: jax.Array) -> jax.Array:
        latents = search.start(params, x)
        if search.steps:
            latents, _ = search(params, memory, x, latents, scalars(job.eval_hyper))
        return search.model.label(params, latents)

    train = functools.partial(wave.advance, job.trainer, steps, state, hyper, data)
    return {
        "training_minutes": (train, config.steps / steps / 60),
        "prediction_ms": (functools.partial(predict, params, memory, x), 1_000 / count),
    }


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def measure(task: str) -> dict[str, Any]:
    """Variants take turns. The first round compiles, and is not counted."""
    works = {name: _works(task, name) for name in ("standard", "proposed", "recombine")}
    rounds = [
        {
            name: {figure: _seconds(work) * factor for figure, (work, factor) in each.items()}
            for name, each in works.items()
        }
        for _ in range(1 + ROUNDS)
    ]
    return {
        name: {figure: spread([found[name][figure] for found in rounds[1:]]) for figure in each}
        for name, each in works.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=RESULTS / "transfer-cost.json")
    out = parser.parse_args().out
    compjax.setup()
    jax.config.update("jax_default_matmul_precision", "highest")
    report = {
        "format": 1,
        "device": jax.devices()[0].device_kind,
        "cpu": cpu_info().get("model name"),
        "jax": jax.__version__,
        "tasks": {task: measure(task) for task in ("overlap", "colored")},
    }
    out.write_text(json.dumps(report, indent=1) + "\n")
