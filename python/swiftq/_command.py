"""The `swiftq` command: the Rust one, with Gymnasium's environments added."""

import contextlib
import os
import signal
import sys

from swiftq._swiftq import Stopped, run_command

INTERRUPTED = 130


def main() -> int:
    """Runs the command on `sys.argv`, and gives its exit status."""
    # Until a subcommand has something to save, Ctrl-C simply ends it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        # What an environment prints must not get into the output of `--json`.
        with contextlib.redirect_stdout(sys.stderr):
            return run_command(sys.argv[1:])
    except Stopped:
        return INTERRUPTED
    finally:
        # Python would exit with status 120 over text that a closed terminal can no longer take.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def own_process() -> tuple[list[str], dict[str, str]]:
    """The words and variables that start the command anew, finding the modules that this finds."""
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    # A file in the working folder must not take the place of a module of the same name.
    return [sys.executable, "-m", "swiftq"], {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}
