"""Which kernel a platform gets."""

from typing import Literal

import jax

from compjax.errors import InputError

Kernels = Literal["auto", "tuned", "plain"]
_PLATFORMS = ("cpu", "gpu", "cuda", "rocm", "tpu")


def choose_kernels(kernels: str = "auto", platform: str | None = None) -> Literal["tuned", "plain"]:
    """Resolves `auto`: the tuned kernels on a CPU, and the plain ones on an accelerator.

    Args:
        kernels: `auto`, or the `tuned` or `plain` that is then returned.
        platform: `cpu`, `gpu` or `tpu`; by default JAX's own. It need not be on this machine.

    Examples:
        >>> from compjax import ops
        >>> ops.choose_kernels(platform="cpu"), ops.choose_kernels(platform="gpu")
        ('tuned', 'plain')
    """
    if kernels not in ("auto", "tuned", "plain"):
        raise InputError(f"`kernels` must be auto, tuned or plain, not {kernels!r}.")
    if platform is not None and platform not in _PLATFORMS:
        raise InputError(f"`platform` must be one of {', '.join(_PLATFORMS)}, not {platform!r}.")
    if kernels == "auto":
        return "tuned" if (platform or jax.default_backend()) == "cpu" else "plain"
    return "tuned" if kernels == "tuned" else "plain"


def is_tuned(kernels: str) -> bool:
    return choose_kernels(kernels) == "tuned"
