"""Does a comparison's runs as Ray tasks. Ray schedules them, and retries those of a lost worker."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swiftq._command import own_process
from swiftq._swiftq import InputError, __version__

TASK: dict[str, Any] = {"num_cpus": 1, "max_retries": 3, "retry_exceptions": [ChildProcessError]}
OUTPUT_BYTES = 4000

# A run folder's files by their paths, or why there are none.
Result = list[tuple[str, bytes]] | str


def run(address: str, jobs: list[str]) -> Iterator[tuple[int, Result]]:
    """Gives each job's index and result as it ends. Closing this cancels the rest."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError(
            'Ray is missing; run `pip install ".[ray]"` in the source folder'
        ) from None
    connected_before = ray.is_initialized()
    if not connected_before:
        _connect(ray, address)
    pending: dict[Any, int] = {}
    try:
        run_job = ray.remote(**TASK)(_run_job)
        pending = {run_job.remote(job, __version__): index for index, job in enumerate(jobs)}
        while pending:
            for ready in ray.wait(list(pending), timeout=1)[0]:
                try:
                    result = ray.get(ready)
                except ray.exceptions.RayError as error:
                    result = str(error)
                yield pending.pop(ready), result
    finally:
        for unfinished in pending:
            ray.cancel(unfinished, force=True)
        if not connected_before:
            ray.shutdown()


def _connect(ray: Any, address: str) -> None:
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, log_to_driver=False, logging_level="warning")
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot use the Ray cluster at `{address}`: {error}") from error
    # Ray has put its own handler there.
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)


def _run_job(job: str, version: str) -> Result:
    if version != __version__:
        return f"a node has swiftq {__version__}, and the driver {version}; install the same on all"
    command, variables = own_process()
    with tempfile.TemporaryDirectory(prefix="swiftq-") as scratch:
        folder, log = Path(scratch, "run"), Path(scratch, "log")
        # The process stops when its input closes, so it cannot outlive this worker.
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [*command, "job", str(folder)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
            ) as process,
        ):
            assert process.stdin is not None
            process.stdin.write(job.encode())
            process.stdin.flush()
            status = process.wait()
        said = log.read_bytes()[-OUTPUT_BYTES:].decode(errors="replace").strip()
        if status not in (0, 1, 2):
            raise ChildProcessError(f"the run's process ended with status {status}\n{said}")
        if not (folder / "summary.json").exists():
            return said.removeprefix("error: ")
        files = (path for path in folder.rglob("*") if path.is_file())
        return [(path.relative_to(folder).as_posix(), path.read_bytes()) for path in files]
