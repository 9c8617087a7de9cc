"""Sets up a process: its CPU devices, its compilation cache and its place in a cluster."""

import hashlib
import os
import platform
from typing import Any

import jax

from compjax.config import no_effect
from compjax.datasets.named.download import cache_dir
from compjax.errors import InputError
from compjax.runner.execution.options import ProcessOptions
from compjax.runner.store.environment import cpu_info


def cores() -> int:
    """Returns the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def setup(**options: Any) -> None:
    """Configures JAX as the command line does. Call it before anything computes with JAX.

    It makes one CPU device for each core, so that seeds spread over the cores. It also turns on the
    compilation cache, in a subfolder for this model of processor. A device count or a cache folder
    that you have set through JAX's environment variables is respected. If you do not call this
    function, `run` uses whatever devices JAX has.

    Args:
        **options: `cpu_devices` is the number of CPU devices, and `compilation_cache=False` turns
            the cache off. A run across hosts needs either `detect_cluster=True`, or all of
            `coordinator`, `num_processes` and `process_id`. It also accepts `heartbeat_seconds`.

    Examples:
        >>> import compjax
        >>> compjax.setup()
    """
    chosen = ProcessOptions(**ProcessOptions.check(options))
    cluster = _cluster(chosen)
    values = jax.config.values
    forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if chosen.cpu_devices or (values["jax_num_cpu_devices"] < 0 and not forced):
        try:
            jax.config.update("jax_num_cpu_devices", chosen.cpu_devices or cores())
        except RuntimeError as error:
            raise InputError("Call compjax.setup() before anything computes with JAX.") from error
    if not chosen.compilation_cache:
        jax.config.update("jax_enable_compilation_cache", False)
    else:
        # Code compiled for one CPU model may not run on another that shares the folder.
        info = [cpu_info().get(key) for key in ("model name", "flags", "CPU part", "Features")]
        model = hashlib.sha256(repr([platform.machine(), info]).encode()).hexdigest()[:12]
        if not (folder := values["jax_compilation_cache_dir"]):
            folder = str(cache_dir() / "compiled")
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        if not folder.endswith(model):
            # The folder may be a bucket's URL, which `Path` would damage.
            jax.config.update("jax_compilation_cache_dir", f"{folder.rstrip('/')}/{model}")
    if cluster:
        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        jax.distributed.initialize(heartbeat_timeout_seconds=chosen.heartbeat_seconds, **cluster)


def _cluster(options: ProcessOptions) -> dict[str, Any]:
    """Returns the arguments of `jax.distributed.initialize`, or none for a single process."""
    address, count, number = options.coordinator, options.num_processes, options.process_id
    given = {"coordinator_address": address, "num_processes": count, "process_id": number}
    if options.detect_cluster:
        return given
    if address is None and count is None and number is None:
        if options.heartbeat_seconds != ProcessOptions.heartbeat_seconds:
            raise InputError(no_effect("heartbeat_seconds", "a run across hosts"))
        return {}
    if address is None or count is None or number is None:
        raise InputError(
            "A run across hosts needs --coordinator, --num-processes and --process-id together, "
            "or --detect-cluster."
        )
    if number >= count:
        raise InputError(f"--process-id must be below --num-processes, which is {count}.")
    if not address.rpartition(":")[0] or not address.rpartition(":")[2].isdigit():
        raise InputError(f"--coordinator must be HOST:PORT, not {address!r}.")
    # By default JAX listens on every interface. A coordinator on loopback should listen only there.
    local = address.startswith(("127.", "localhost:", "[::1]:"))
    bind = address if local else None
    return given | {"cluster_detection_method": "deactivate", "coordinator_bind_address": bind}
