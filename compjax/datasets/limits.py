"""Limits on data that configs check too. This module imports nothing, so `--help` stays quick."""

MAX_SIDE = 128
"""The largest height or width of an image. Larger images make the networks take gigabytes."""
