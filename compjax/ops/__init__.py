"""Layers tuned for CPUs, each beside its plain twin.

Every op takes `tuned`. Both forms share one parameter layout and agree up to rounding. The plain
form is the one that suits accelerators, and the one that supports higher-order derivatives.
"""
