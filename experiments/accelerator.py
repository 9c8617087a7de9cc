"""Checks an accelerator against the CPU, times it beside PyTorch, and trains at each precision.

    python experiments/accelerator.py --out experiments/results/accelerator.json

It needs MNIST and the `benchmark` extra, and saves each measurement at once. `--rehearse` uses tiny
sizes and one precision, so that you can try it on a CPU.
"""

import argparse
import concurrent.futures
import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

import jax
import numpy as np
import optax
from benchmarking.harness import Contender, race, spread

import compjax
from compjax.config import Config
from compjax.keys import from_data, seed_key, storable
from compjax.runner.execution import devices
from compjax.runner.store import environment
from compjax.runner.store.formats import write_json

# These are JAX's names for the precisions of a GPU's matrix products.
PRECISIONS = {"float32": "highest", "TF32": "high", "bfloat16": "BF16_BF16_F32"}
# The accelerator's kernels, `fused`, are compared with these, which are also the CPU's reference.
OTHER_KERNELS = {"meta_training": "plain", "overlap_training": "tuned"}
TOLERANCE = 1e-3  # In float32, this bounds the relative error of the loss and of the gradient.
SEEDS, ROUNDS, CHUNK = 5, 5, 20

Entry = tuple[str, dict[str, Any]]  # An entry is a section of the result file, and a row for it.


class Case(NamedTuple):
    """One way to run a workload."""

    work: str
    kernels: str
    precision: str
    seeds: int


class Plan(NamedTuple):
    """The config of each workload, and the cases for each kind of measurement."""

    configs: dict[str, Config]
    checked: list[Case]
    timed: list[Case]
    trained: list[Case]
    chunk: int


def make_plan(rehearse: bool) -> Plan:
    meta: dict[str, Any] = {"row": "A", "preset": "paper"}
    overlap: dict[str, Any] = {"task": "overlap", "preset": "paper"}
    if rehearse:
        meta |= {"width": 4, "layers": 1, "memory": False, "episodes": 2, "eval_samples": 2}
        overlap |= {"variant": "standard", "steps": 2, "batch_size": 2, "eval_samples": 2}
    configs: dict[str, Config] = {
        "meta_training": compjax.meta_config(**meta),
        "overlap_training": compjax.transfer_config(**overlap),
    }
    if rehearse:
        cases = [Case(work, "fused", "float32", 1) for work in configs]
        return Plan(configs, cases, cases, cases, 1)
    trained = [Case(work, "fused", name, SEEDS) for work in configs for name in PRECISIONS]
    # JAX's setting for bfloat16 does not reach convolutions.
    trained.remove(Case("overlap_training", "fused", "bfloat16", SEEDS))
    checked = [case._replace(seeds=1) for case in trained]
    checked += [Case(work, kernels, "float32", 1) for work, kernels in OTHER_KERNELS.items()]
    timed = trained + [Case(work, "fused", "TF32", n) for work in configs for n in (1, 4 * SEEDS)]
    timed += [Case(work, kernels, "TF32", SEEDS) for work, kernels in OTHER_KERNELS.items()]
    return Plan(configs, checked, timed, trained, CHUNK)


def _evaluate(experiment: compjax.Experiment, state: compjax.State) -> Any:
    return experiment.evaluate(from_data(state.key), state.params)


@functools.cache
def _initial_state(config: Config, seed: int) -> compjax.State:
    """Initializes a seed on the CPU, so that every device starts from the same weights."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.device_get(storable(_built(config, "plain").init(seed_key(seed))))


@functools.cache
def _built(config: Config, kernels: Any) -> compjax.Experiment:
    return compjax.build(config, kernels=kernels)


class Program:
    """A function of a case's states, which compiles in the background as it would in a run."""

    def __init__(
        self,
        pool: concurrent.futures.Executor,
        config: Config,
        case: Case,
        device: Any,
        function: Callable[..., Any],
        *static: int,
    ) -> None:
        experiment = _built(config, case.kernels)
        experiment = experiment.replace(matmul_precision=PRECISIONS[case.precision])
        batch = devices.SeedBatch(jax.sharding.Mesh(np.array([device]), ("seeds",)), case.seeds)
        self.placed = batch.place([experiment], batch.share(devices.common([experiment])))
        self.start = batch.stack([_initial_state(config, seed) for seed in range(case.seeds)])
        lowered = batch.program(function, *static).lower(self.placed, self.start)
        self.compiled = pool.submit(lowered.compile)

    def __call__(self, states: Any) -> Any:
        return self.compiled.result()(self.placed, states)


def first_step(step: Program) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first step's loss, and Adam's first moment, a multiple of the gradient."""
    states, curves = step(step.start)
    means = jax.tree.leaves(optax.tree.get(states.opt_state, "mu"))
    return np.asarray(curves["loss"]), np.concatenate([np.ravel(x) for x in means])


def seconds_for(chunks: int, advance: Program) -> tuple[float, Any]:
    """Trains for this many chunks of steps, and returns the time and the last states."""
    start, states = time.perf_counter(), advance.start
    for _ in range(chunks):
        states, _ = advance(states)
    jax.block_until_ready(states)
    return time.perf_counter() - start, states


def time_pytorch(plan: Plan) -> Iterator[Entry]:
    """Times PyTorch with its seeds in turn, and with a process for each seed."""
    contenders = {}
    for case in (case for case in plan.trained if case.precision != "bfloat16"):
        seeds, is_tf32 = range(case.seeds), case.precision == "TF32"
        ways = {"pytorch": [seeds]}
        if is_tf32:
            ways["pytorch, process per seed"] = [seeds[i : i + 1] for i in seeds]
        options = {"threads": 1, "micro_batch": None, "tf32": is_tf32}
        for name, shares in ways.items():
            contender = Contender("pytorch", case.work, shares, plan.chunk, options)
            contenders[case._replace(kernels=name)] = contender
    for case, timed in race(contenders, min(ROUNDS, plan.chunk)).items():
        yield "timings", case._asdict() | {"seconds_per_step": timed["seconds_per_step"]}


def measure(plan: Plan, pool: concurrent.futures.Executor) -> Iterator[Entry]:
    """Yields each measurement as it is made: agreement, then step times, then trainings."""

    @functools.cache
    def program(case: Case, function: Any, *static: int, platform: str | None = None) -> Program:
        device = jax.devices(platform)[0]
        return Program(pool, plan.configs[case.work], case, device, function, *static)

    advances = {case: program(case, devices.advance, plan.chunk) for case in plan.timed}
    evaluations = {case: program(case, _evaluate) for case in plan.trained}
    steps = {case: program(case, devices.advance, 1) for case in plan.checked}
    references = {
        work: first_step(
            program(Case(work, kernels, "float32", 1), devices.advance, 1, platform="cpu")
        )
        for work, kernels in OTHER_KERNELS.items()
    }
    for case, step in steps.items():
        loss, gradient = (
            float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
            for ours, theirs in zip(first_step(step), references[case.work], strict=True)
        )
        yield "agreement", case._asdict() | {"loss_error": loss, "gradient_error": gradient}
    # Nothing may compile during the timings.
    concurrent.futures.wait(x.compiled for x in (*advances.values(), *evaluations.values()))
    for case, advance in advances.items():
        _, *rounds = (seconds_for(1, advance)[0] for _ in range(1 + ROUNDS))
        per_seed = spread([seconds / plan.chunk / case.seeds for seconds in rounds])
        yield "timings", case._asdict() | {"seconds_per_step": per_seed}
    yield from time_pytorch(plan)
    for case, evaluate in evaluations.items():
        config = plan.configs[case.work]
        seconds, states = seconds_for(_built(config, "fused").steps // plan.chunk, advances[case])
        metrics = {name: x.tolist() for name, x in evaluate(states).items()}
        found = {"config": config.to_json() | {"matmul_precision": PRECISIONS[case.precision]}}
        yield "trainings", case._asdict() | {"seconds": seconds, "per_seed": metrics} | found


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs", "accelerator.json"))
    parser.add_argument(
        "--rehearse", action="store_true", help="use tiny sizes, to try it on a CPU"
    )
    flags = parser.parse_args(arguments)
    if jax.default_backend() == "cpu" and not flags.rehearse:
        parser.error("JAX finds no accelerator. Pass --rehearse to try this on the CPU.")
    report: dict[str, Any] = {"environment": environment.describe(), "rehearsal": flags.rehearse}
    report["torch"] = metadata.version("torch")
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for section, row in measure(make_plan(flags.rehearse), pool):
            report.setdefault(section, []).append(row)
            write_json(flags.out, report)
            print(section, {name: x for name, x in row.items() if name != "config"}, flush=True)
    exact = [row for row in report["agreement"] if row["precision"] == "float32"]
    if not all(row[name] < TOLERANCE for row in exact for name in ("loss_error", "gradient_error")):
        parser.exit(1, "The accelerator does not agree with the CPU.\n")


if __name__ == "__main__":
    main()
