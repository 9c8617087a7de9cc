"""Checks that an accelerator agrees with the CPU, and times its kernels and two whole trainings.

    python experiments/accelerator.py --out experiments/results/accelerator.json

It needs MNIST and the `benchmark` extra. It saves each measurement at once, and starts no new one
after `--minutes` have passed. `--rehearse` uses tiny sizes, so that you can try it on a CPU.
"""

import argparse
import concurrent.futures
import functools
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

import jax
import jax.numpy as jnp
import numpy as np
import optax

import compjax
from compjax.config import Config
from compjax.runner.store import environment
from compjax.runner.store.formats import write_json

# These kernels are timed for each workload, with the accelerator's default first. For images,
# `fused` uses XLA's convolutions, and `tuned` uses matmuls.
FORMS = {"meta_training": ("fused", "plain"), "overlap_training": ("fused", "tuned")}
ON_THE_CPU = {"meta_training": "plain", "overlap_training": "tuned"}
TOLERANCE = 1e-3  # This bounds the relative error of the loss and of the gradient.

Entry = tuple[tuple[str, ...], Any]  # An entry is a path of keys in the result file, and a value.


def make_configs(rehearse: bool) -> dict[str, Config]:
    meta: dict[str, Any] = {"row": "A", "preset": "paper"}
    overlap: dict[str, Any] = {"task": "overlap", "preset": "paper"}
    if rehearse:
        meta |= {"width": 4, "layers": 1, "memory": False, "episodes": 2, "eval_samples": 2}
        overlap |= {"variant": "standard", "steps": 2, "batch_size": 2, "eval_samples": 2}
    return dict(
        zip(FORMS, [compjax.meta_config(**meta), compjax.transfer_config(**overlap)], strict=True)
    )


def stepper(config: Config, form: Any, seeds: int, device: Any) -> tuple[Callable[..., Any], Any]:
    """Returns a compiled training step that is vmapped over seeds, and their initial states."""
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu):  # Every device then starts from the same weights.
        one = compjax.build(config, kernels="plain").init(jax.random.key(0))
        states = jax.tree.map(lambda x: jnp.broadcast_to(x, (seeds, *x.shape)), one)
        states = states._replace(key=jax.random.split(one.key, seeds))
    experiment, states = jax.device_put((compjax.build(config, kernels=form), states), device)
    step = jax.jit(jax.vmap(type(experiment).step, in_axes=(None, 0)))
    return functools.partial(step.lower(experiment, states).compile(), experiment), states


def first_step(step: Callable[..., Any], states: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first step's losses, and Adam's first moment, a multiple of the gradient."""
    states, info = step(states)
    means = jax.tree.leaves(optax.tree.get(states.opt_state, "mu"))
    return np.asarray(info["loss"]), np.concatenate([np.ravel(x) for x in means])


def seconds_per_step(advance: Callable[[], Any], steps: int) -> float:
    """Returns the median time of a step over three rounds, after a warm-up round.

    `advance` must take `steps` steps, and wait until they are done.
    """
    times = []
    for _ in range(4):
        start = time.perf_counter()
        advance()
        times.append((time.perf_counter() - start) / steps)
    return statistics.median(times[1:])


def time_ours(step: Callable[..., Any], states: Any, steps: int) -> float:
    def advance() -> None:
        jax.block_until_ready(functools.reduce(lambda s, _: step(s)[0], range(steps), states))

    return seconds_per_step(advance, steps)


def time_pytorch(work: str, steps: int) -> float:
    """Times a step of one seed. PyTorch runs seeds in turn, so N seeds take N times as long."""
    import torch
    from benchmarking import pytorch

    torch.backends.cudnn.benchmark = True
    return seconds_per_step(
        pytorch.prepare(work, range(1), steps, torch.get_num_threads(), None), steps
    )


def measure(rehearse: bool, pool: concurrent.futures.Executor) -> Iterator[Entry]:
    """Yields each measurement as it is made: agreement, then step times, then trainings."""
    configs, device, cpu = make_configs(rehearse), jax.devices()[0], jax.devices("cpu")[0]
    counts, steps = ((1,), 1) if rehearse else ((1, 5, 65), 20)
    cases = [(work, form, n) for n in counts for work, forms in FORMS.items() for form in forms]
    references = {
        w: pool.submit(stepper, configs[w], form, 1, cpu) for w, form in ON_THE_CPU.items()
    }
    programs = {
        (work, form, n): pool.submit(stepper, configs[work], form, n, device)
        for work, form, n in cases
    }
    for work, form, _ in (case for case in cases if case[2] == 1):
        ours, theirs = (
            first_step(*x.result()) for x in (programs[work, form, 1], references[work])
        )
        errors = [
            float(np.linalg.norm(a - b) / np.linalg.norm(b))
            for a, b in zip(ours, theirs, strict=True)
        ]
        found = {"loss_error": errors[0], "gradient_error": errors[1]}
        yield ("agreement", work, form), found | {"agrees": max(errors) < TOLERANCE}
    concurrent.futures.wait(programs.values())  # Nothing may compile during the timings.
    for work in FORMS:
        yield ("seconds_per_step", work, "pytorch", "1"), time_pytorch(work, steps)
    for work, form, n in cases:
        try:
            seconds = time_ours(
                *programs.pop((work, form, n)).result(), max(1, steps // n, min(steps, 3))
            )
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            seconds = None
        yield ("seconds_per_step", work, form, str(n)), seconds
    for work, config in configs.items():
        start = time.perf_counter()
        result = compjax.run(config, seeds=1 if rehearse else 5, kernels="fused")
        kept = {name: result[name] for name in ("config", "metrics")}
        yield ("trainings", work), kept | {"seconds": time.perf_counter() - start}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs", "accelerator.json"))
    parser.add_argument(
        "--minutes", type=float, default=7, help="start no measurement after this time"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="use tiny sizes, to try it on a CPU"
    )
    flags, start = parser.parse_args(arguments), time.monotonic()
    if jax.default_backend() == "cpu" and not flags.rehearse:
        parser.error("JAX finds no accelerator. Pass --rehearse to try this on the CPU.")
    report: dict[str, Any] = {"environment": environment.describe(), "rehearsal": flags.rehearse}
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for (*folders, name), value in measure(flags.rehearse, pool):
            functools.reduce(lambda x, key: x.setdefault(key, {}), folders, report)[name] = value
            write_json(flags.out, report)
            print(*folders, name, value, flush=True)
            if time.monotonic() - start > 60 * flags.minutes:
                break
    checks = itertools.chain.from_iterable(each.values() for each in report["agreement"].values())
    if not all(check["agrees"] for check in checks):
        parser.exit(1, "The accelerator does not agree with the CPU.\n")


if __name__ == "__main__":
    main()
