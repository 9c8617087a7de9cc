"""The benchmark's workloads in compjax, with seeds spread over devices as in a real run."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import compjax
from compjax.datasets.text.pairs import END
from compjax.keys import from_data, seed_data
from compjax.runner import build
from compjax.runner.execution import devices
from compjax.runner.execution.devices import SeedBatch

_BATCH = 500


def _search(experiment: Any, key: Any, params: Any, batch: Any) -> Any:
    """Runs the latent search on one batch, with a random memory."""
    x, _ = experiment.unseen_data.sample(from_data(key), jnp.arange(_BATCH))
    return experiment.search(params, jax.random.normal(from_data(key), (_BATCH, 2, 32)), x)


def _matmul(steps: int) -> Callable[[], object]:
    """Returns a function that does `steps` matmuls on every device, and returns their FLOPs.

    The matrices have 512 rows and columns on a CPU, and 4,096 on an accelerator.
    """
    size = 512 if jax.default_backend() == "cpu" else 4096
    matrices = [jax.device_put(np.eye(size, dtype=np.float32), each) for each in jax.devices()]
    power = jax.jit(lambda a: jax.lax.fori_loop(0, steps, lambda _, b: b @ a, a))

    def multiply() -> int:
        jax.block_until_ready([power(a) for a in matrices])
        return 2 * size**3 * steps * len(matrices)

    return multiply


def prepare(
    work: str, seeds: range, steps: int, kernels: Any, width: int | None
) -> Callable[[], object]:
    """Returns a function that does `steps` steps of a workload for every seed."""
    compjax.setup(compilation_cache=False)
    jax.config.update("jax_default_matmul_precision", "highest")
    if work == "matmul":
        return _matmul(steps)
    work, _, preset = work.partition("_at_")
    config: Any = compjax.meta_config(row="A", preset=preset or "paper")
    if work.startswith("overlap"):
        config = compjax.transfer_config(preset=preset or "paper", inference_steps=steps)
    experiment = build.prepare(config, kernels, {}).experiment
    if work == "meta_decoding":  # Only decoding is timed, so no episodes are replayed.
        experiment = experiment.replace(train_samples=1, steps=0)
    together = SeedBatch.plan(len(seeds), width)
    placed = together.place([experiment], together.share(devices.common([experiment])))
    keys = [together.stack([seed_data(seed) for seed in group]) for group in together.split(seeds)]
    states = [together.program(devices.init)(placed, each) for each in keys]

    def train() -> None:
        for index, state in enumerate(states):
            advanced = together.program(devices.advance, steps)(placed, state)
            states[index], _ = jax.block_until_ready(advanced)

    if work.endswith("training"):
        return train
    if work == "meta_decoding":
        # The worst case: with END out of reach, every command takes all 50 steps.
        for state in states:
            state.params["output_bias"] = state.params["output_bias"].at[:, END].set(-100)
    score = together.program(_search if work == "overlap_search" else devices.score)
    first = together.stack([np.int32(0)])
    return lambda: [jax.block_until_ready(score(placed, s.key, s.params, first)) for s in states]


def device_memory() -> int | None:
    """Returns the peak bytes in use on the first device, if the platform reports them."""
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
