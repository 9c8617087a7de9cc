"""Meta seq2seq: task families, supports, episodes, learners, training and evaluation.

Everything is written for one seed, as pure functions of a key and arrays.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
