"""LSTMs and convolutions, as Flax layers that choose their implementation by platform.

An implementation is called a *kernel*, and each layer's attribute `kernels` selects it:

- `plain` is the reference implementation. Read it first. It is the only kernel of the LSTM that
  supports forward-mode derivatives, and the one to use for higher-order derivatives.
- `tuned` is fast on CPUs.
- `fused` is fast on accelerators. For convolutions it is the same as `plain`.
- `auto` picks `tuned` or `fused` to suit the platform.

All kernels take the same parameters, and their results agree up to rounding.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
