"""Which kernel a platform gets."""

import typing
from typing import Literal

import jax

from compjax.errors import InputError

Kernels = Literal["auto", "tuned", "fused", "plain"]
_PLATFORMS = ("cpu", "gpu", "cuda", "rocm", "tpu")


def choose_kernels(kernels: str = "auto", platform: str | None = None) -> Kernels:
    """Resolves `auto`: the `tuned` kernels on a CPU, and the `fused` ones on an accelerator.

    The `plain` ones are the reference implementation of both. All three share their parameters.

    Args:
        kernels: `auto`, or the `tuned`, `fused` or `plain` that is then returned.
        platform: `cpu`, `gpu` or `tpu`; by default JAX's own. It need not be on this machine.

    Examples:
        >>> from compjax import ops
        >>> ops.choose_kernels(platform="cpu"), ops.choose_kernels(platform="gpu")
        ('tuned', 'fused')
    """
    if kernels not in typing.get_args(Kernels):
        raise InputError(f"`kernels` must be auto, tuned, fused or plain, not {kernels!r}.")
    if platform is not None and platform not in _PLATFORMS:
        raise InputError(f"`platform` must be one of {', '.join(_PLATFORMS)}, not {platform!r}.")
    if kernels == "auto":
        return "tuned" if (platform or jax.default_backend()) == "cpu" else "fused"
    return typing.cast(Kernels, kernels)


def is_tuned(kernels: str) -> bool:
    return choose_kernels(kernels) == "tuned"
