"""The LSTM and the convolutions, as Flax layers that choose their kernel by platform.

Each has a kernel that is `tuned` for CPUs, and a `plain` one. Both share one parameter layout and
agree up to rounding. The plain kernel is the reference implementation. It is also the one that
suits accelerators, and the one that supports forward-mode and higher-order derivatives.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
