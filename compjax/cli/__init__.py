"""The `compjax` command line. Call `main(arguments)` to run a command in the current process."""

from compjax.cli.application import main, start

__all__ = ["main", "start"]
