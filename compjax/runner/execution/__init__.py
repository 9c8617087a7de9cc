"""Trains and scores seeds on devices and hosts, with progress bars and checkpoints.

`planning.py` works out which trainings are still needed, and groups those that can share a compiled
program. `group.py` divides one group into batches of seeds that fit the devices. `loop.py` trains
and scores one such batch, with the programs that `devices.py` builds.
"""
