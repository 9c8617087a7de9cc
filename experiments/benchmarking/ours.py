"""Our kernels at the papers' sizes, spread over devices just as a run spreads them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import compjax
from compjax import api
from compjax.config import RunOptions
from compjax.data.pairs import END
from compjax.runs.devices import Wave
from compjax.runs.loop import scalars, seed_key
from compjax.transfer.sampling import sample

_BATCH = 500


@dataclasses.dataclass(frozen=True)
class _Search:
    """The search alone, on one batch, from latents and a memory that are given."""

    evaluator: Any
    parts: int = 1

    def __call__(self, key: Any, params: Any, data: Any, hyper: Any, part: Any) -> Any:
        x, _ = sample(key, self.evaluator.composer, data.unseen, jnp.arange(_BATCH))
        memory, start = jax.random.normal(key, (2, _BATCH, 2, 32))
        return self.evaluator.search(params, memory, x, start, hyper)


def _matmul(steps: int) -> Callable[[], object]:
    """`steps` products of 512 x 512 matrices on each CPU device, or 8 times as wide on others."""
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
    """A function that does `steps` steps of the work for every seed."""
    compjax.setup(compilation_cache=False)
    jax.config.update("jax_default_matmul_precision", "highest")
    if work == "matmul":
        return _matmul(steps)
    config: Any = compjax.meta_config(row="A", preset="paper")
    if work.startswith("overlap"):
        config = compjax.transfer_config(task="overlap", preset="paper", inference_steps=steps)
    job, wave = api.build(config, RunOptions(kernels=kernels)), Wave.plan(len(seeds), width)
    data, hyper = wave.share(job.train_data), wave.stack([scalars(job.train_hyper)])
    keys = [wave.stack([seed_key(seed) for seed in group]) for group in wave.split(seeds)]
    states = [wave.init(job.trainer, each, hyper, data) for each in keys]

    def train() -> None:
        for index, state in enumerate(states):
            states[index] = jax.block_until_ready(
                wave.advance(job.trainer, steps, state, hyper, data)
            )[0]

    if work.endswith("training"):
        return train
    evaluator: Any = job.evaluator
    if work == "overlap_search":
        evaluator = _Search(evaluator)
    else:
        # The worst case: with END out of reach, every command takes all 50 steps.
        evaluator = dataclasses.replace(evaluator, train_samples=1)
        for state in states:
            state.params["output_bias"] = state.params["output_bias"].at[:, END].set(-100)
    shared = wave.share(job.eval_data), wave.share(np.int32(0))
    settings = {**job.eval_hyper, "episodes": 0}  # decoding alone, with no episodes to replay
    inputs = [(state.key, state.params, wave.stack([scalars(settings)])) for state in states]
    return lambda: [jax.block_until_ready(wave.score(evaluator, each, *shared)) for each in inputs]


def device_memory() -> int | None:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
