"""Runs the command line as `python -m compjax`."""

from compjax.cli import start

raise SystemExit(start())
