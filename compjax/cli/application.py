"""Runs a command line, and turns its errors into messages and exit statuses."""

import contextlib
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence

from compjax.cli import commands
from compjax.cli.flags import parse
from compjax.errors import HostError, InputError, Interrupted

_YOUNG_OBJECTS = 200_000  # between collections, which at Python's 700 slow imports and tracing
_SIGPIPE = 13  # which `signal` lacks on Windows


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps standard output for the result. Native code, such as Gloo, prints there too."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _dispatch(arguments: Sequence[str] | None) -> Iterable[str]:
    flags = parse(arguments)
    with _stdout_to_stderr():
        output = commands.every()[flags.pop("command")](flags)
    return [output] if isinstance(output, str) else output


def _fail(message: object, status: int) -> int:
    print(f"compjax: {message}", file=sys.stderr, flush=True)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for bad input, 1 for a failure, 128 + N after signal N."""
    log, handler = logging.getLogger("compjax"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.stdout.writelines(_dispatch(arguments))
    except InputError as error:
        return _fail(error, 2)
    except Interrupted as error:
        return _fail(error, 128 + error.signal)
    except KeyboardInterrupt:
        return _fail("Stopped. Run the same command again to resume.", 128 + signal.SIGINT)
    except BrokenPipeError:  # as under `| head`
        os._exit(128 + _SIGPIPE)
    except OSError as error:
        return _fail(error, 1)
    except HostError as error:
        os._exit(_fail(error, 1))  # an ordinary exit would wait for the process that is gone
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return _fail("A device is out of memory. Lower --seeds-per-device, or the sizes.", 1)
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0


def start() -> int:
    """`main`, in a process of its own."""
    gc.set_threshold(_YOUNG_OBJECTS)
    status = main()
    if status > 128:  # an ordinary exit would wait for any computation that a signal abandoned
        os._exit(status)
    return status
