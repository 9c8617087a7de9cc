"""The kinds of support and of held-out tasks. This module imports no JAX."""

from typing import Literal

Support = Literal["uniform", "safe", "primitives"]
HoldOut = Literal["meaning", "identity", "none"]
