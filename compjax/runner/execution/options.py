"""Options for how a run is carried out. None of them changes a result, except by rounding."""

import dataclasses
from typing import Literal

from compjax.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """The options of one call to `run`, `sweep` or `evaluate`."""

    kernels: Literal["auto", "tuned", "fused", "plain"] = setting(
        "auto",
        "the implementation of the layers; auto picks tuned on a CPU and fused on an accelerator, "
        "and plain is the reference",
    )
    seeds_per_device: int | None = setting(
        None,
        "how many seeds run together on each device (default: as many as fit on an accelerator, "
        "and 1 on a CPU)",
        at_least=1,
    )
    shard: bool = setting(
        False,
        "train one seed at a time on all devices, which divide its batch and its optimizer's state "
        "(only with a pretrained --model)",
    )
    checkpoint_seconds: float = setting(20.0, "the number of seconds between checkpoints")
    progress: bool = setting(True, "show progress on standard error")
    tensorboard: bool = setting(False, "also write TensorBoard logs in the run's folder")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProcessOptions(Settings):
    """The options of a whole process, which must be set before JAX starts."""

    cpu_devices: int | None = setting(
        None,
        "the number of CPU devices to spread seeds over (default: one per core)",
        at_least=1,
        at_most=4096,
    )
    compilation_cache: bool = setting(True, "keep compiled programs on disk, for later runs")
    coordinator: str | None = setting(None, "the HOST:PORT of process 0, in a run across hosts")
    num_processes: int | None = setting(
        None, "the number of processes in a run across hosts", at_least=1
    )
    process_id: int | None = setting(None, "the number of this process, counted from 0")
    detect_cluster: bool = setting(
        False, "let JAX detect the coordinator and the processes (on SLURM, MPI or Cloud TPU)"
    )
    heartbeat_seconds: int = setting(
        60, "the seconds of silence after which another process counts as dead", at_least=1
    )
