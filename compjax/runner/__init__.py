"""Runs any method: it spreads seeds over devices and hosts, and stores checkpoints and results.

`run.py` is the place to start reading. A call passes through three stages:

- `build.py` asks the method to turn the config into a `Job`.
- `execution/` trains and scores the seeds that are not finished yet.
- `store/` writes the run's folder, and decides whether an existing folder may be resumed.
"""
