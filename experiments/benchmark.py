"""Times our tuned kernels, their reference implementations and PyTorch, at both presets' sizes.

    python experiments/benchmark.py [--rounds 5] [--only WORK ...] [--against CHECKOUT] [--out FILE]

It takes about 30 minutes on two cores, and needs MNIST, GeoQuery, the `benchmark` extra and an idle
machine. It downloads DINOv2-small and T5-small.
With --gpu-target and --cuda-plugin, it instead counts the kernels that a GPU would launch, which
needs no GPU. Add --only t5 to count those of T5 on two GPUs.
"""

import argparse
import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import command_line, fine_tuning, launches, tables
from benchmarking.harness import Contender, race, speed_up

from compjax import meta_config, transfer_config

SEEDS = range(4)
# A timed round on a CPU has this many steps, for the tuned kernels, the plain ones and PyTorch.
STEPS = {
    "meta_training": (10, 2, 4),
    "overlap_training": (1, 1, 1),
    "overlap_search": (5, 1, 2),
    "meta_training_at_quick": (100, 30, 20),
    "overlap_training_at_quick": (5, 1, 4),
}


def useful_flops(work: str) -> float:
    """Counts the floating-point operations in one step's matmuls, leaving out padding.

    A backward pass counts as two forward passes.
    """
    work, _, preset = work.partition("_at_")
    if work == "meta_training":
        from compjax.datasets.named import scan_splits

        lines, config = (
            scan_splits.load("addprim_jump").train,
            meta_config(preset=preset or "paper"),
        )
        command, target = np.mean([[len(side) + 1 for side in pair] for pair in lines], axis=0)
        square, above = config.width**2, config.layers - 1
        encoder, decoder = 2 * (8 + 12 * above) * square, 8 * config.layers * square
        forward = 40 * command * (encoder + 2 * square) + 20 * target * encoder
        return float(3 * 2 * (forward + 40 * target * (decoder + 2 * square)))
    pixels, extractor = 26 * 26 * 9 * 32, 11 * 11 * 288 * 64 + 7744 * 32
    decoder = 32 * 1568 + 49 * 288 * 64 + 196 * 576 * 32 + 784 * 288
    # Neither the pixels nor, in the search, the weights need a gradient.
    passes = 2 * decoder if work == "overlap_search" else 3 * (extractor + decoder) + 2 * pixels
    return transfer_config(preset=preset or "paper").batch_size * 2 * 2 * passes


def compare(work: str, rounds: int, machine: dict[str, Any]) -> dict[str, Any]:
    """Times all implementations of one workload, beside the machine's peak matmul speed."""
    on_cpu, cores = machine["device_kind"] == "cpu", machine["cores"]
    tuned, plain, torch = STEPS[work] if on_cpu else (100, 100, 100)

    def pytorch(processes: int, micro_batch: int | None) -> Contender:
        options = {"threads": cores // processes, "micro_batch": micro_batch}
        return Contender(
            "pytorch", work, [SEEDS[i::processes] for i in range(processes)], torch, options
        )

    contenders = {
        "matmul": Contender("ours", "matmul", [SEEDS], 400, {"kernels": None, "width": None}),
        "tuned": Contender(
            "ours", work, [SEEDS], tuned, {"kernels": "tuned" if on_cpu else "fused", "width": None}
        ),
        "pytorch": pytorch(1, None),
        "plain": Contender("ours", work, [SEEDS], plain, {"kernels": "plain", "width": None}),
    }
    micro_batch = None if work.startswith("meta") else 20 if work.endswith("quick") else 50
    if micro_batch and on_cpu:  # Plain convolutions take most of a minute for a step.
        contenders["plain"] = contenders["plain"]._replace(shares=[SEEDS[:cores]], most_rounds=1)
    if micro_batch:
        contenders["pytorch, micro-batches"] = pytorch(1, micro_batch)
    if on_cpu:
        name = "pytorch, process per core" + (", micro-batches" if micro_batch else "")
        contenders[name] = pytorch(min(cores, len(SEEDS)), micro_batch)
        contenders["tuned, all seeds vmapped"] = contenders["tuned"]._replace(
            steps=max(2, tuned // 3), options={"kernels": "tuned", "width": len(SEEDS)}
        )
    results = race(contenders, rounds)
    peak, flops = results.pop("matmul")["gflops"], useful_flops(work)
    for result in results.values():
        seconds = result["seconds_per_step"]
        result["speedup"] = speed_up(results["pytorch"], result)
        result["share_of_peak"] = flops / 1e9 / seconds["median"] / peak["median"]
    return {"useful_gflop_per_step": flops / 1e9, "matmul_gflops": peak, "contenders": results}


def decoding(rounds: int, machine: dict[str, Any]) -> dict[str, Any]:
    """Times the decoding of the whole test set, also as a share of the training time."""
    options = {"kernels": "tuned" if machine["device_kind"] == "cpu" else "fused", "width": None}
    works = {"decoding": ("meta_decoding", 1), "training": ("meta_training", 10)}
    results = race(
        {k: Contender("ours", w, [SEEDS], n, options) for k, (w, n) in works.items()}, rounds
    )
    decode, episode = (results[name]["seconds_per_step"] for name in works)
    return {"seconds": decode, "share_of_training": decode["median"] / (10_000 * episode["median"])}


def encoding(rounds: int, machine: dict[str, Any]) -> dict[str, Any]:
    """Times DINOv2-small, from the bytes of pictures to their features, beside `transformers`."""
    cores, on_cpu = machine["cores"], machine["device_kind"] == "cpu"

    def contender(library: str, processes: int, **options: int) -> Contender:
        shares = [SEEDS[i::processes] for i in range(processes)]
        return Contender("encoders", library, shares, 8 if on_cpu else 256, options)

    contenders = {"compjax": contender("compjax", 1)}
    for batch in (4, 32) if on_cpu else (64, 256):
        name = f"transformers, batches of {batch}"
        contenders[name] = contender("transformers", 1, threads=cores, batch=batch)
    if on_cpu:
        processes = min(cores, len(SEEDS))
        name = "transformers, process per core, batches of 4"
        contenders[name] = contender("transformers", processes, threads=1, batch=4)
    return {
        "contenders": race(contenders, rounds),
        "transformers": metadata.version("transformers"),
    }


def t5(rounds: int, machine: dict[str, Any]) -> dict[str, Any]:
    """Times T5-small's fine-tuning and decoding beside `transformers`, and measures LoRA's memory.

    Each core has one seed, so neither library loses time to threads.
    """
    on_cpu = machine["device_kind"] == "cpu"
    seeds = range(min(machine["cores"], len(SEEDS)) if on_cpu else 1)
    steps = 10  # A run also takes this many steps in each call.

    def ours(work: str, steps: int, seeds: range = seeds, **options: Any) -> Contender:
        return Contender("fine_tuning", f"our {work}", [seeds], steps, options)

    def theirs(work: str, steps: int, **options: Any) -> Contender:
        shares = [seeds[i : i + 1] for i in seeds]
        return Contender("fine_tuning", f"their {work}", shares, steps, {"threads": 1, **options})

    works = {
        "training": {"compjax": ours("training", steps), "transformers": theirs("training", steps)},
        "decoding": {"compjax": ours("decoding", 1)}
        | {f"transformers, batches of {x}": theirs("decoding", 1, batch=x) for x in (32, 128)},
        "lora": {
            name: ours("training", 1, range(count), lora=fine_tuning.RANK, vmapped=True)
            for name, count in (("one seed", 1), ("five seeds, vmapped", 5))
        },
    }
    results = {name: race(contenders, rounds) for name, contenders in works.items()}
    return {"works": results, "transformers": metadata.version("transformers")}


def describe_machine() -> dict[str, Any]:
    """Describes the machine from a child process, so that this process never starts JAX."""
    script = (
        "import json; from compjax.runner.execution import process;"
        "from compjax.runner.store import environment;"
        "process.setup(); print(json.dumps(environment.describe() | {'cores': process.cores()}))"
    )
    machine: dict[str, Any] = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    machine["versions"]["torch"] = metadata.version("torch")
    return machine


def count_launches(target: Path, plugin: Path, out: Path, only_t5: bool) -> None:
    """Counts and prints the kernels that a GPU would launch, saving after each case."""
    devices = launches.absent_devices(target, plugin)
    from compjax.runner.store import environment, formats

    report = {"environment": environment.describe(), "target": target.stem, "counts": {}}
    counts: dict[str, Any] = {}
    for name, found in launches.sharded_t5(devices) if only_t5 else launches.measure(devices[0]):
        counts[name] = found
        formats.write_json(out, report | {"counts": counts})
    print(tables.launches(report | {"counts": counts}))


def main() -> None:
    works = [*STEPS, "decoding", "encoding", "t5", "command_line"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=5,
        help="timed rounds (decoding, t5 and command_line take at most 3)",
    )
    parser.add_argument(
        "--only", nargs="+", choices=works, default=works, help="the workloads to time"
    )
    parser.add_argument("--against", type=Path, help="another checkout, to time its command line")
    parser.add_argument("--out", type=Path, help="the result file (default: a file in runs/)")
    parser.add_argument("--gpu-target", type=Path, help="XLA's description of a GPU, as a .txtpb")
    parser.add_argument("--cuda-plugin", type=Path, help="a folder with JAX's CUDA plugin and nvcc")
    flags = parser.parse_args()
    if bool(flags.gpu_target) != bool(flags.cuda_plugin):
        parser.error("--gpu-target and --cuda-plugin go together")
    if flags.gpu_target:
        out = flags.out or Path("runs", "launches.json")
        count_launches(flags.gpu_target, flags.cuda_plugin, out, flags.only == ["t5"])
        return
    flags.out, machine = flags.out or Path("runs", "benchmark.json"), describe_machine()
    report: dict[str, Any] = {"format": 1, "environment": machine, "seeds": len(SEEDS)}
    earlier = json.loads(flags.out.read_bytes()) if flags.out.exists() else {}
    if earlier.items() >= report.items():
        report = earlier  # This keeps other workloads, timed on the same machine and commit.
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    for work in flags.only:
        if work == "decoding":
            report[work] = decoding(min(flags.rounds, 3), machine)
        elif work == "encoding":
            report[work] = encoding(flags.rounds, machine)
        elif work == "t5":
            report[work] = t5(min(flags.rounds, 3), machine)
        elif work == "command_line":
            report[work] = command_line.compare(
                flags.against, min(flags.rounds, 3), machine["cores"]
            )
        else:
            report[work] = compare(work, flags.rounds, machine)
        flags.out.write_text(json.dumps(report, indent=1) + "\n")
        print(tables.benchmark({work: report[work]}), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
