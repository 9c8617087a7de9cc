"""What a result records about the software and the machine that made it."""

import contextlib
import functools
import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

import compjax


def cpu_info() -> dict[str, str]:
    """The fields of /proc/cpuinfo, where the system has one."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _commit() -> str | None:
    """Known in a checkout, and in a copy installed from a git URL (PEP 610)."""
    root = Path(compjax.__file__).parents[1]
    with contextlib.suppress(OSError, subprocess.CalledProcessError, ImportError, KeyError):
        if (root / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.check_output(
                command, cwd=root, text=True, stderr=subprocess.PIPE
            ).strip()
        origin = json.loads(metadata.distribution("compjax").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"])
    return None


@functools.cache
def describe() -> dict[str, Any]:
    versions = {
        name: metadata.version(name) for name in ["jax", "jaxlib", "flax", "optax", "numpy"]
    }
    return {
        "versions": {
            "compjax": compjax.__version__,
            "python": platform.python_version(),
            **versions,
        },
        "commit": _commit(),
        "device_kind": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "cpu": cpu_info().get("model name") or platform.processor() or platform.machine(),
    }
