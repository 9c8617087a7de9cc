"""Times implementations in turn. Each runs in its own processes, to isolate memory and threads."""

import importlib
import itertools
import multiprocessing
import operator
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Name = TypeVar("Name")
MIB = 2**20
RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # ru_maxrss counts units of this many bytes.


class Contender(NamedTuple):
    """One implementation of a workload.

    Attributes:
        module: The module of this package that defines its `prepare` and `device_memory`.
        work: The name of the workload.
        shares: The seeds that each of its processes runs.
        steps: The number of steps in a timed round.
        options: Further arguments for `prepare`.
        most_rounds: A limit on its timed rounds, for a very slow implementation.
    """

    module: str
    work: str
    shares: Sequence[range]
    steps: int
    options: Mapping[str, Any]
    most_rounds: int = sys.maxsize


def spread(values: Sequence[float]) -> dict[str, Any]:
    """Summarizes the measurements of several rounds."""
    return {
        "median": statistics.median(values),
        "min": min(values),
        "max": max(values),
        "rounds": list(values),
    }


def speed_up(baseline: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """Summarizes how many times faster `other` was than `baseline`, within each round of a race."""
    rounds = (each["seconds_per_step"]["rounds"] for each in (baseline, other))
    return spread(list(map(operator.truediv, *rounds)))


def _serve(pipe: Connection, contender: Contender, seeds: range) -> None:
    """Runs a round in a child process for each True received, and reports memory on False."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share a GPU.
    module = importlib.import_module(f"{__package__}.{contender.module}")
    work = module.prepare(contender.work, seeds, contender.steps, **contender.options)
    pipe.send(None)
    while pipe.recv():
        done = work()
        pipe.send(done if contender.work == "matmul" else None)
    rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT
    pipe.send((rss, module.device_memory()))


def _ask(pipes: Sequence[Connection], go: bool) -> tuple[float, list[Any]]:
    """Sends `go` to the processes, and returns the time until all answer, with their answers."""
    time.sleep(0.3)  # The previous contender's idle threads keep spinning for a while.
    start = time.perf_counter()
    for pipe in pipes:
        pipe.send(go)
    answers = [pipe.recv() for pipe in pipes]
    return time.perf_counter() - start, answers


def race(contenders: Mapping[Name, Contender], rounds: int) -> dict[Name, dict[str, Any]]:
    """Runs a warm-up round and then `rounds` timed rounds, in which the contenders take turns."""
    context = multiprocessing.get_context("spawn")
    pipes: dict[Name, list[Connection]] = {name: [] for name in contenders}
    for name, contender in contenders.items():
        for seeds in contender.shares:
            ours, theirs = context.Pipe()
            context.Process(target=_serve, args=(theirs, contender, seeds), daemon=True).start()
            theirs.close()
            pipes[name].append(ours)
    for pipe in (pipe for each in pipes.values() for pipe in each):
        pipe.recv()
    timings: dict[Name, list[tuple[float, list[Any]]]] = {name: [] for name in contenders}
    for number, (name, contender) in itertools.product(range(rounds + 1), contenders.items()):
        if number <= contender.most_rounds:
            timings[name].append(_ask(pipes[name], True))
    results: dict[Name, dict[str, Any]] = {}
    for name, contender in contenders.items():
        first, *seconds = (timing[0] for timing in timings[name])
        host, device = zip(*_ask(pipes[name], False)[1], strict=True)
        if contender.work == "matmul":
            (flops,) = timings[name][0][1]
            results[name] = {"gflops": spread([flops / each / 1e9 for each in seconds])}
            continue
        units = contender.steps * sum(map(len, contender.shares))
        results[name] = {
            "seconds_per_step": spread([each / units for each in seconds]),
            "steps_per_round": contender.steps,
            "warm_up_seconds": max(0, first - statistics.median(seconds)),
            "peak_memory_mib": sum(host) // MIB,
            "peak_device_memory_mib": sum(device) // MIB if all(device) else None,
        }
    return results


def time_to_checkpoint(arguments: Sequence[str], cache: Path, checkout: Path) -> float:
    """Returns the seconds from starting a checkout's command line to its first checkpoint."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "compjax", *arguments, "--no-progress", "--out", out]
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment, cwd=checkout) as child:
            while not any(Path(out).glob("checkpoint/*/step-*.npz")):
                if child.poll() is not None:
                    raise RuntimeError(f"{command} ended with status {child.returncode}.")
                time.sleep(0.02)
            seconds = time.perf_counter() - start
            child.kill()
    return seconds
