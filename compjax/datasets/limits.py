"""Limits on data that a config checks too. This module imports nothing, so `--help` stays quick."""

MAX_SIDE = 128
"""The most pixels on a side of an image. Past this, the extractor's layers take gigabytes."""
