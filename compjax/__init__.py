"""Compositional generalization in JAX: meta seq2seq, and latents optimized at inference time.

The public names are those in `__all__`, both here and in the packages `datasets`, `scoring`,
`meta`, `transfer` and `ops`. Each package lists them in its `__init__.pyi`. A name is loaded when
it is first used, so that `import compjax` is fast.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
