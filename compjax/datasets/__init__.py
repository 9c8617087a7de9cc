"""Loads named data sets and users' files as NumPy arrays, and splits them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
