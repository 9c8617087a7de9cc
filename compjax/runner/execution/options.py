"""How a run is carried out. Nothing here changes a seed's result, beyond rounding."""

import dataclasses
from typing import Literal

from compjax.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """The options of one call to `run` or `evaluate`."""

    kernels: Literal["auto", "tuned", "fused", "plain"] = setting(
        "auto", "auto is tuned on a CPU and fused on an accelerator; plain is the reference"
    )
    seeds_per_device: int | None = setting(
        None,
        "seeds vmapped on a device at a time (default: as many as fit an accelerator; 1 on a CPU)",
        at_least=1,
    )
    checkpoint_seconds: float = setting(20.0, "time between checkpoints")
    progress: bool = setting(True, "show progress on standard error")
    tensorboard: bool = setting(False, "also write the curves for TensorBoard, in the run's folder")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProcessOptions(Settings):
    """The options of a whole process, fixed before JAX starts."""

    cpu_devices: int | None = setting(
        None, "CPU devices to spread seeds over (default: one per core)", at_least=1, at_most=4096
    )
    compilation_cache: bool = setting(True, "keep compiled programs on disk")
    coordinator: str | None = setting(None, "HOST:PORT of process 0, for a run across hosts")
    num_processes: int | None = setting(None, "processes in a run across hosts", at_least=1)
    process_id: int | None = setting(None, "this process's number, from 0")
    detect_cluster: bool = setting(False, "let JAX find the three above (SLURM, MPI, Cloud TPU)")
    heartbeat_seconds: int = setting(60, "silence after which a process counts as dead", at_least=1)
