"""Pretrained models in JAX, loaded from the Hugging Face hub or from a folder.

They need the extra `pretrained`, and never need PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
