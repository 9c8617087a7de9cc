"""The meta method: meta-learning to translate commands into targets (meta seq2seq, Lake 2019).

Training consists of *episodes*. Each episode draws a *task*, which is a random renaming of some
words, and applies it to a few training pairs. The learner reads some of these pairs, the *support*,
and must predict the targets of the others, the *queries*. So it learns to look up a word's meaning
in the support, and not to memorize it.

Training and evaluation are written for one seed, as pure functions of a key and arrays.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
