"""Teaches the cellar from batches that only the archive has, as it learns from those that end in a tank."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from fermtwin.services.queries import CellarQueries
from fermtwin.twin.schema.events import BatchLearnt

WAIT_S = 5.0  # By then the saved state shows the lesson of a batch that has only just ended in its tank.
REST_S = 0.1  # The tanks come first, so a background task rests this long after each lesson.
IDLE_S = 3_600.0


def teach(queries: CellarQueries, record_ids: Sequence[str], on_lesson: Callable[[], None] = lambda: None) -> None:
    """Send the lessons of some archived batches, which are in the order in which they ended."""
    lessons = []
    for lesson in _lessons(queries, record_ids):
        lessons.append(lesson)
        on_lesson()
    with queries.storage.open_writer() as writer:
        writer.write(lessons)


def teach_missed_batches(queries: CellarQueries) -> Iterator[float]:
    """Once the archive is whole, teach its latest ended batches of which the cellar has no lesson.

    Such batches ended under a release that did not learn. These are a background task's steps.
    """
    while not queries.archive.catch_up(0):
        yield WAIT_S
    latest_ids = _latest_ended_ids(queries)
    yield WAIT_S
    learnt_ids = queries.learnt_record_ids()
    lessons = []
    for lesson in _lessons(queries, [record_id for record_id in latest_ids if record_id not in learnt_ids]):
        lessons.append(lesson)
        yield REST_S
    if lessons:
        with queries.storage.open_writer() as writer:
            writer.write(lessons)
    while True:  # A task that ended would be started again.
        yield IDLE_S


def _latest_ended_ids(queries: CellarQueries) -> list[str]:
    """Return the ended batches for which the cellar's memory has room, in the order in which they ended."""
    from fermtwin.twin.profiles.memory import USED_BATCHES, USED_PER_BRAND

    batches, _ = queries.archive.search(running=False, limit=USED_BATCHES)
    counts: Counter[str] = Counter()
    record_ids = []
    for batch in sorted(batches, key=lambda batch: (batch.ended, batch.record_id), reverse=True):
        brand = (batch.brand or "").casefold()
        counts[brand] += 1
        if not brand or counts[brand] <= USED_PER_BRAND:
            record_ids.append(batch.record_id)
    return record_ids[::-1]


def _lessons(queries: CellarQueries, record_ids: Sequence[str]) -> Iterator[BatchLearnt]:
    from fermtwin.twin.batch.lessons import lessons_in_turn
    from fermtwin.twin.batch.models import Models
    from fermtwin.twin.profiles.memory import USED_BATCHES

    records = filter(None, map(queries.archive.record, record_ids[-USED_BATCHES:]))
    return lessons_in_turn(records, queries.models or Models())
