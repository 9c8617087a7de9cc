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

# The garbage collector runs after this many allocations. Its default slows imports and tracing.
_GC_THRESHOLD = 200_000
_SIGPIPE = 13  # The `signal` module lacks this number on Windows.


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirects standard output to standard error, so that only the result reaches the former.

    It redirects the file descriptor, because native libraries such as Gloo also print there.
    """
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _dispatch(arguments: Sequence[str] | None) -> Iterable[str]:
    """Runs the command that the arguments name, and returns the text to print."""
    flags = parse(arguments)
    with _stdout_to_stderr():
        output = commands.every()[flags.pop("command")](flags)
    return [output] if isinstance(output, str) else output


def _fail(message: object, status: int) -> int:
    print(f"compjax: {message}", file=sys.stderr, flush=True)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, which by default is `sys.argv[1:]`, and returns its exit status.

    The status is 0 for success, 1 for a failure, 2 for bad input, and 128 + N after signal N.
    """
    log, handler = logging.getLogger("compjax"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal's encoding may lack some of the characters in a user's data.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.stdout.writelines(_dispatch(arguments))
    except InputError as error:
        return _fail(error, 2)
    except Interrupted as error:
        return _fail(error, 128 + error.signal)
    except KeyboardInterrupt:
        return _fail("Stopped. Run the same command again to resume.", 128 + signal.SIGINT)
    except BrokenPipeError:  # The reader has gone, as in `compjax episodes | head`.
        os._exit(128 + _SIGPIPE)
    except OSError as error:
        return _fail(error, 1)
    except HostError as error:
        os._exit(_fail(error, 1))  # An ordinary exit would wait for the lost process.
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        advice = "Lower --seeds-per-device, or use a smaller model or batch."
        return _fail(f"A device is out of memory. {advice}", 1)
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0


def start() -> int:
    """Runs `main` as the `compjax` executable, which may tune and end the whole process."""
    gc.set_threshold(_GC_THRESHOLD)
    status = main()
    if status > 128:  # An ordinary exit would wait for the computation that was interrupted.
        os._exit(status)
    return status
