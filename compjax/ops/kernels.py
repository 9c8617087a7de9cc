"""Chooses the kernels, that is, the implementation of the layers, that suit a platform."""

import typing
from typing import Literal

import jax

from compjax.errors import InputError

Kernels = Literal["auto", "tuned", "fused", "plain"]
_PLATFORMS = ("cpu", "gpu", "cuda", "rocm", "tpu")


def choose_kernels(kernels: str = "auto", platform: str | None = None) -> Kernels:
    """Resolves `auto` to the `tuned` kernels on a CPU, and to the `fused` ones on an accelerator.

    The `plain` kernels are the reference implementation. All three take the same parameters.

    Args:
        kernels: `auto`, `tuned`, `fused` or `plain`. The last three are returned unchanged.
        platform: `cpu`, `gpu` or `tpu`. The default is JAX's default backend. The platform need
            not be present on this machine.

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
    """Returns whether this choice resolves to the kernels that are tuned for CPUs."""
    return choose_kernels(kernels) == "tuned"
