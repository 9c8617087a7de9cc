"""The values of the settings that choose supports and held-out tasks. This imports no JAX."""

from typing import Literal

Support = Literal["uniform", "safe", "primitives"]
HoldOut = Literal["meaning", "identity", "none"]
