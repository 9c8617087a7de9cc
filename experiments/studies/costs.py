"""What do a training and a prediction cost in time and memory, and how does that grow?"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from benchmarking.harness import MIB, RSS_UNIT, spread
from cells import RESULTS
from PIL import Image

import compjax
from compjax.datasets.named import scan_splits
from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.keys import seed_data
from compjax.meta.data.named import benchmark_lines
from compjax.ops import choose_kernels
from compjax.runner.build import prepare
from compjax.runner.execution import devices
from compjax.runner.execution.devices import SeedBatch
from compjax.runner.store.environment import cpu_info

ROUNDS, TRAINED_SAMPLES = 5, 1_000


def _works(task: str, variant: str) -> dict[str, tuple[Callable[[], Any], float]]:
    """Returns a function to time for training and another for prediction.

    Each comes with the factor that turns its seconds into the published figure.
    """
    config = compjax.transfer_config(task=task, variant=variant, preset="paper")
    job = prepare(config, choose_kernels(), {})
    experiment: Any = jax.device_put(job.experiment)
    seeds, steps = SeedBatch.plan(1, 1), TRAINED_SAMPLES // config.batch_size
    placed = seeds.place([job.experiment], seeds.share(devices.common([job.experiment])))
    state = seeds.program(devices.init)(placed, seeds.stack([seed_data(0)]))
    params = jax.tree.map(lambda x: x[0], state.params)
    count, key = 8 if experiment.inference_steps else 500, jax.random.key(0)
    x, _ = experiment.unseen_data.sample(key, jnp.arange(count))
    memory = jax.random.normal(key, (config.memory_size, 2, config.latent_size))
    predict = jax.jit(lambda *arguments: experiment.search(*arguments)[1][:, -1])
    train = functools.partial(seeds.program(devices.advance, steps), placed, state)
    return {
        "training_minutes": (train, config.steps / steps / 60),
        "prediction_ms": (functools.partial(predict, params, memory, x), 1_000 / count),
    }


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def _time_variants(task: str) -> dict[str, Any]:
    """Times three variants in turn. The first round compiles, and is not counted."""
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


def transfer_cost(arguments: Sequence[str]) -> None:
    """Times a training and a prediction of each transfer variant, at the `paper` preset.

    It takes about four minutes. Run it under `taskset -c 0`, with nothing else beside it.
    """
    parser = argparse.ArgumentParser(
        description=transfer_cost.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=RESULTS / "transfer-cost.json")
    out = parser.parse_args(arguments).out
    compjax.setup()
    jax.config.update("jax_default_matmul_precision", "highest")
    report = {
        "format": 1,
        "device": jax.devices()[0].device_kind,
        "cpu": cpu_info().get("model name"),
        "jax": jax.__version__,
        "tasks": {task: _time_variants(task) for task in ("overlap", "colored")},
    }
    out.write_text(json.dumps(report, indent=1) + "\n")


BRIEF = {"meta": "--episodes 50", "transfer": "--steps 5 --inference-steps 2"}
COMMANDS = {"meta": "meta --row A", "transfer": "transfer --task overlap --validation"}
TENFOLD_STEPS = {"meta": "--episodes 70000", "transfer": "--steps 6000 --batch-size 20"}
TENFOLD_SAMPLES = {"meta": "--eval-samples 20000", "transfer": "--eval-samples 2000"}


def measure(arguments: list[str]) -> dict[str, float]:
    """Returns a command's time and peak memory. The cache is off, so every command compiles."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--cpu-devices=1", "--no-compilation-cache", "--no-progress", "--out", out]
        command = [sys.executable, "-m", "compjax", *arguments]
        if arguments[0] != "audit":
            command += flags
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return {"seconds": time.perf_counter() - start, "peak_mib": usage.ru_maxrss * RSS_UNIT // MIB}


def memory(arguments: Sequence[str]) -> None:
    """Measures peak memory at the quick preset, and at ten times its steps, samples and seeds.

    On one core, meta takes about 25 minutes and transfer 12.
    """
    parser = argparse.ArgumentParser(
        description=memory.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--method", nargs="+", choices=list(COMMANDS), default=list(COMMANDS))
    parser.add_argument("--out", type=Path, default=Path("runs"))
    flags = parser.parse_args(arguments)
    flags.out.mkdir(parents=True, exist_ok=True)
    for method in flags.method:
        brief = BRIEF[method]
        cases = {
            "usual": "",
            "10 times the samples": f"{brief} {TENFOLD_SAMPLES[method]}",
            "10 seeds": f"{brief} --seeds 10",
            "10 seeds, all vmapped": f"{brief} --seeds 10 --seeds-per-device 10",
            "10 times the steps": TENFOLD_STEPS[method],
        }
        lines = {name: f"{COMMANDS[method]} {extra}".strip() for name, extra in cases.items()}
        peaks = {
            name: {"command": line, "peak_mib": measure(line.split())["peak_mib"]}
            for name, line in lines.items()
        }
        report = json.dumps({"format": 1, "cases": peaks}, indent=1)
        (flags.out / f"memory-{method}.json").write_text(report + "\n")
        print(report)


ON_FILES = {"audit": ["audit"], "meta, 500 episodes": ["meta", "--episodes=500"]}


def _write_copies(folder: Path, copies: int) -> list[str]:
    """Writes several copies of add-jump as TSV files, and returns the flags that name them.

    Each command of several words gets a first word that names its copy, so that the copies differ.
    """
    for name, half in scan_splits.load("addprim_jump")._asdict().items():
        rows = (
            f"{f'copy{copy} ' if len(command) > 1 else ''}{' '.join(command)}\t{' '.join(target)}\n"
            for copy in range(copies)
            for command, target in half
        )
        (folder / name).write_text("".join(rows), "utf-8")
    return [f"--{name}={folder / name}" for name in ("train", "test")]


def data_size(arguments: Sequence[str]) -> None:
    """Measures time and peak memory on files of SCAN's size and of ten times that (3 minutes)."""
    parser = argparse.ArgumentParser(description=data_size.__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "data-size.json"))
    out, cases = parser.parse_args(arguments).out, {}
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            files = _write_copies(Path(scratch), copies)
            cases[copies] = {name: measure([*line, *files]) for name, line in ON_FILES.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps({"format": 1, "copies": cases}, indent=1) + "\n")
    print(out.read_text())


GRAMMAR_BENCHMARKS = ["cogs", "recogs", "slog", "cfq-mcd1"]


def _write_tenth(folder: Path, dataset: str) -> list[str]:
    """Writes every tenth line of a benchmark as TSV files, and returns the flags that name them."""
    parts = benchmark_lines(dataset)
    for name in ("train", "dev", "test"):
        rows = (f"{' '.join(x)}\t{' '.join(y)}\n" for x, y in parts[name].pairs[::10])
        (folder / name).write_text("".join(rows), "utf-8")
    files = [f"--{name}={folder / name}" for name in ("train", "dev", "test")]
    return [*files, f"--metric={SOURCES[dataset].metric}"]


def grammar_cost(arguments: Sequence[str]) -> None:
    """Measures one seed of the grammar learner on whole benchmarks, and on a tenth of their lines.

    Run it under `taskset -c 0`, with nothing else beside it. It keeps the file's other benchmarks.
    """
    parser = argparse.ArgumentParser(description=grammar_cost.__doc__)
    parser.add_argument("--only", nargs="+", choices=GRAMMAR_BENCHMARKS, default=GRAMMAR_BENCHMARKS)
    parser.add_argument("--out", type=Path, default=Path("runs", "grammar-cost.json"))
    flags, command = parser.parse_args(arguments), ["meta", "--learner=grammar", "--seeds=1"]
    costs = json.loads(flags.out.read_bytes())["benchmarks"] if flags.out.exists() else {}
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    for dataset in flags.only:
        with tempfile.TemporaryDirectory() as scratch:
            tenth = measure([*command, *_write_tenth(Path(scratch), dataset)])
        whole = measure([*command, f"--dataset={dataset}"])
        costs[dataset] = {"tenth": tenth, "whole": whole, "cpu": cpu_info().get("model name")}
        flags.out.write_text(json.dumps({"format": 1, "benchmarks": costs}, indent=1) + "\n")


PICTURES = 50_000


def _write_pictures(folder: Path) -> None:
    """Writes JPEG files of several sizes, which show a colour above a shade of grey, with noise."""
    rng = np.random.default_rng(0)
    colours = rng.integers(30, 225, (20, 3))
    for number in range(PICTURES):
        colour, shade = number % 20, number // 20 % 5
        pixels = np.full((6, 8, 3), 30 + 45 * shade)
        pixels[:3] = colours[colour]
        picture = Image.fromarray((pixels + rng.integers(-30, 30, pixels.shape)).astype(np.uint8))
        path = folder / f"{colour}_{shade}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        picture.resize((320 + number % 60, 240), Image.Resampling.NEAREST).save(path)


def photographs(arguments: Sequence[str]) -> None:
    """Measures peak memory on 50,000 picture files and their features (10 minutes)."""
    parser = argparse.ArgumentParser(description=photographs.__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs", "photographs.json"))
    out = parser.parse_args(arguments).out
    # The encoder reads the pictures at a small size, which gives as many features in less time.
    flags = "--partners 2 --encoder facebook/dinov2-small --image-size 28"
    variants = {"ridge, encoding the pictures": "ridge", "best, from the cached features": "best"}
    with tempfile.TemporaryDirectory() as images, tempfile.TemporaryDirectory() as cache:
        _write_pictures(Path(images))
        os.environ["COMPJAX_CACHE_DIR"] = cache
        runs = {
            name: measure(["transfer", "--images", images, *flags.split(), "--variant", variant])
            for name, variant in variants.items()
        }
    out.parent.mkdir(parents=True, exist_ok=True)
    peaks = {name: run["peak_mib"] for name, run in runs.items()}
    report = {"format": 1, "pictures": PICTURES, "flags": flags, "peak_mib": peaks}
    out.write_text(json.dumps(report, indent=1) + "\n")
    print(out.read_text())
