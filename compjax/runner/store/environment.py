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
    """Returns the fields of /proc/cpuinfo, or an empty dictionary on a system without that file."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _commit() -> str | None:
    """Returns compjax's git commit, if it is a checkout or was installed from git (PEP 610)."""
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
    """Returns the library versions, the commit and the hardware of this process."""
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
