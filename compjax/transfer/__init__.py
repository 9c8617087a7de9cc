"""Classifying unseen combinations of components, as in *Transferability of Compositionality*.

Each sample is made of several *components*, such as the two months in `marchmay`, and each
component has a label. Training covers only some combinations of labels, the *seen* ones, and the
test covers the *unseen* ones.

This package has the paper's tasks, networks, training loss and search over latents. It also has our
own variants, which train on recombined samples. The computations are pure functions of a key and
arrays, and are written for one seed.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
