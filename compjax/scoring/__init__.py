"""Decides whether an answer is right, and whether two runs were scored on the same test set.

Everything here works on text, and needs no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
