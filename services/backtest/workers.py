"""Shares a backtest's jobs between this process and others, one for each further core.

Jobs and outputs pass between them as lines of JSON, so nothing is ever unpickled.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter
from threadpoolctl import threadpool_limits

from fermtwin.services.backtest.jobs import Job, JobMaker
from fermtwin.services.garbage import collect_seldom
from fermtwin.services.progress import Advance
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.forecast.model import load_model
from fermtwin.twin.profiles.memory import CellarMemory
from fermtwin.twin.profiles.scores import CellarScore, cellar_score
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.outputs import Output
from fermtwin.twin.wine.model import load_wine_model

SLOTS_PER_PROCESS = 1_000  # Less work than this does not repay a process's start.
MOST_PROCESSES = 8  # One process draws all the lessons, and cannot keep more of them busy.

_JOB = TypeAdapter(Job)
_OUTPUTS = TypeAdapter(list[Annotated[Output, Field(discriminator="type")]])
_FORECASTER_FILE, _WINE_FILE = "forecaster.safetensors", "wine.safetensors"

Queue = SimpleQueue[tuple[int, Job] | None]  # Each process takes jobs until it meets a None.


class Backtest(NamedTuple):
    """A backtest's outputs, in order within each batch, and the score that the cellar gave itself."""

    outputs: list[Output]
    score: CellarScore | None


def run_backtest(logs: Sequence[BatchLog], models: Models, units: Units, progress: Advance) -> Backtest:
    """Run logs that are oldest first and do not overlap in any tank. The number of cores changes no output."""
    maker, learning = JobMaker(logs, units), replace(models, memory=CellarMemory())
    count = max(min(_core_count(), MOST_PROCESSES, len(logs), maker.slots // SLOTS_PER_PROCESS), 1)
    queue: Queue = SimpleQueue()
    done: dict[int, list[Output]] = {}
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(count))
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if count > 1:
            models.forecaster.save(folder / _FORECASTER_FILE)
            models.wine.save(folder / _WINE_FILE)
        try:
            feeding = [threads.submit(_feed, _start_worker(folder, stack), queue, progress) for _ in range(count - 1)]
            for numbered_job in enumerate(maker.jobs(learning)):
                queue.put(numbered_job)
        finally:
            for _ in range(count):
                queue.put(None)
        for number, job in iter(queue.get, None):
            done[number] = job.run(models, progress)
        for future in feeding:
            done |= future.result()
    return Backtest([one for number in sorted(done) for one in done[number]], cellar_score(learning.memory.lessons))


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _start_worker(folder: Path, stack: ExitStack) -> subprocess.Popen[bytes]:
    """Start a process that runs this module, and is killed when `stack` closes."""
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    # In a session of its own it gets no Ctrl-C, which this process answers for both.
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def stop() -> None:
        worker.kill()
        with suppress(OSError), worker:  # Closing its pipes fails if it left a job unread.
            pass

    stack.callback(stop)
    return worker


def _feed(worker: subprocess.Popen[bytes], queue: Queue, progress: Advance) -> dict[int, list[Output]]:
    """Give a worker one job after another, and return the outputs of each."""
    assert worker.stdin and worker.stdout
    done = {}
    for number, job in iter(queue.get, None):
        with suppress(OSError):  # It has died, as its answer will show.
            worker.stdin.write(_JOB.dump_json(job, exclude_none=True) + b"\n")
            worker.stdin.flush()
        answer = worker.stdout.readline()
        if not answer.endswith(b"\n"):
            raise FermtwinError(f"a process of the backtest ended with status {worker.wait()}: is memory short?")
        done[number] = _OUTPUTS.validate_json(answer)
        progress(job.share)
    return done


def _serve_jobs(folder: Path) -> None:
    collect_seldom()
    threadpool_limits(1)
    models = Models(load_model(folder / _FORECASTER_FILE), load_wine_model(folder / _WINE_FILE))
    for line in sys.stdin.buffer:
        outputs = _JOB.validate_json(line).run(models, lambda share: None)
        sys.stdout.buffer.write(_OUTPUTS.dump_json(outputs) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve_jobs(Path(sys.argv[1]))
