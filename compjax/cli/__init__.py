"""The command line. `main` runs one in this process."""

from compjax.cli.application import main, start

__all__ = ["main", "start"]
