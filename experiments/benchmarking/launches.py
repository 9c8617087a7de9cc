"""Counts the kernels that a GPU would launch, by compiling for a GPU that need not be present.

It measures no times. It loads JAX's CUDA plugin from a separate folder, through JAX's private API.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarking import fine_tuning

SEEDS = 5
# Fixing these settings stops `best` from running trial trainings to choose them.
_BEST = {"variant": "best", "real_share": 0.1, "jitter": True}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "meta-seq2seq, row A": ("meta", {"row": "A"}),
    "meta-seq2seq, row I": ("meta", {"row": "I"}),
    **{name: ("meta", {"row": "A", "learner": name}) for name in ("seq2seq", "align", "fit")},
    "transformer": ("meta", {"learner": "transformer"}),
    # Every other variant trains with the same compiled program as one of these.
    **{
        f"overlap, {name}": ("transfer", {"task": "overlap", "variant": name})
        for name in ("proposed", "standard", "no-auxiliary", "recombine", "ceiling")
    },
    **{
        f"{task}, best, {form}": ("transfer", _BEST | {"task": task, "recombine": form})
        for task, form in [
            ("overlap", "additive"),
            ("occluded", "occlusive"),
            ("colored", "multiplicative"),
            ("colored", "factors"),
            ("words", "concatenative"),
        ]
    },
}
SCORED = ("meta-seq2seq, row A", "meta-seq2seq, row I")
_LAUNCH = re.compile(r" (fusion|custom-call|sort|copy)\(")


def absent_devices(target: Path, plugin: Path) -> list[Any]:
    """Returns two GPUs that can be compiled for but not run. Call it before JAX starts."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_cuda_data_dir={plugin / 'nvidia' / 'cuda_nvcc'}"
    from jax._src import xla_bridge
    from jax._src.lib import xla_client
    from jax.experimental import topologies

    (library,) = plugin.glob("jax_plugins/*/xla_cuda_plugin.so")
    xla_bridge.register_plugin("cuda", library_path=str(library))
    xla_client.initialize_pjrt_plugin("cuda")
    description = {"target_config": target.read_text(), "topology": "1x1x2"}
    return list(topologies.get_topology_desc(platform="cuda", **description).devices)


def count(hlo: str) -> dict[str, int]:
    """Counts the kernel launches and loop iterations in one call of a compiled program.

    A loop of unknown length counts as one iteration. It also counts towards `host_loops`, because
    the host must check its condition.
    """
    computations = re.findall(r"(?ms)^(ENTRY )?%?([\w.-]+) \([^\n]*\{$(.*?)^\}", hlo)
    lines = {name: body.splitlines() for _, name, body in computations}

    def within(name: str) -> Counter[str]:
        found: Counter[str] = Counter()
        for line in lines[name]:
            if " while(" in line:
                inner = within(re.findall(r"body=%?([\w.-]+)", line)[0])
                inner["iterations"] = inner["iterations"] or 1
                length = re.findall(r'known_trip_count":\{"n":"(\d+)', line)
                found.update({key: n * int(length[0] if length else 1) for key, n in inner.items()})
                found["host_loops"] += 0 if length else 1
            elif _LAUNCH.search(line):
                found["kernels"] += 1
        return found

    total = within(next(name for is_entry, name, _ in computations if is_entry))
    return {key: total[key] for key in ("kernels", "iterations", "host_loops")}


def measure(device: Any) -> Iterator[tuple[str, dict[str, int]]]:
    """Yields the counts for a training step, and for scoring, of five seeds at the paper's size."""
    import jax

    import compjax

    def compiled(function: Callable[..., Any], *arguments: Any) -> Any:
        sharding = jax.sharding.SingleDeviceSharding(device)
        placed = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments
        )
        over_seeds = jax.vmap(function, in_axes=(None, 0))
        return jax.jit(over_seeds).lower(*placed).compile()

    makers = {"meta": compjax.meta_config, "transfer": compjax.transfer_config}
    for name, (method, settings) in CASES.items():
        experiment = compjax.build(makers[method](preset="paper", **settings), platform="gpu")
        keys = jax.random.split(jax.random.key(0), SEEDS)
        states = jax.eval_shape(jax.vmap(experiment.init), keys)
        step = compiled(type(experiment).step, experiment, states)
        found = count(step.as_text())
        found["temporary_mb"] = round(step.memory_analysis().temp_size_in_bytes / 1e6)
        if name in SCORED:
            score = compiled(lambda each, s: each.score(s.key, s.params, 0), experiment, states)
            found["decoding_loops"] = count(score.as_text())["host_loops"]
        yield name, found


def sharded_t5(gpus: list[Any]) -> Iterator[tuple[str, dict[str, int]]]:
    """Yields the counts on each GPU for a step of one seed of T5-small under `--shard`."""
    import jax
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    import compjax
    from compjax.keys import seed_data
    from compjax.ops.sharding import AXIS
    from compjax.runner.execution import devices
    from compjax.runner.execution.sharded_seed import ShardedSeed

    here, there = ShardedSeed.on_all_devices(), ShardedSeed(Mesh(np.array(gpus), (AXIS,)), 1)
    copied = NamedSharding(there.mesh, PartitionSpec())
    for name, lora in (("all weights", None), ("LoRA", fine_tuning.RANK)):
        settings = {"model": fine_tuning.MODEL, "dataset": fine_tuning.DATASET, "lora": lora}
        config = compjax.meta_config(learner="pretrained", **settings)
        experiment = compjax.build(config, platform="gpu").replace(dev=None)
        placed = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=copied),
            here.place([experiment], here.share(devices.common([experiment]))),
        )
        state = there.stacked_shapes(jax.eval_shape(devices.init, experiment, seed_data(0)))
        step = there.program(devices.advance, 1).lower(placed, state).compile()
        memory = round(step.memory_analysis().temp_size_in_bytes / 1e6)
        yield f"T5-small, {name}", count(step.as_text()) | {"temporary_mb": memory}
