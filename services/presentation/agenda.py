"""Lists the work that a tank has coming: its tasks, a sample that is due, its finish, and its bookings."""

from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from typing import Literal, NamedTuple

from fermtwin.control.cellar.bookings import Bookings
from fermtwin.control.cellar.status import TankStatus
from fermtwin.control.cellar.task_status import TaskStatus
from fermtwin.services.presentation.descriptions import describe_finish, natural_sort_key
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.processes import describe_task, describe_timing

JOB_ALERTS = ("task_due", "sample_due")  # These alerts are shown as the jobs that they ask for.


class Job(NamedTuple):
    """One piece of work. It `is_due` once it is known to be, and not merely forecast."""

    time: datetime
    tank: TankStatus
    kind: Literal["task", "sample", "finish", "booking"]
    text: str
    timing: str
    is_due: bool = False
    task: TaskStatus | None = None


class Agenda(NamedTuple):
    """The jobs of the days up to tomorrow, each list with the soonest first."""

    overdue: list[Job]
    today: list[Job]
    tomorrow: list[Job]


def midnight(now: datetime, display: DisplayUnits, days_on: int = 0) -> datetime:
    """Return the start of the cellar's own day, or of one some days later."""
    return datetime.combine(now.astimezone(display.zone).date() + timedelta(days=days_on), time(), display.zone)


def agenda_of(tanks: Iterable[TankStatus], now: datetime, display: DisplayUnits) -> Agenda:
    today, tomorrow, day_after = (midnight(now, display, days_on) for days_on in range(3))
    agenda = Agenda([], [], [])
    jobs = [job for tank in tanks for job in jobs_of(tank, now, display)]
    for job in sorted(jobs, key=lambda job: (job.time, natural_sort_key(job.tank.tank_id))):
        if job.is_due and job.time < today:
            agenda.overdue.append(job)
        elif job.is_due or job.time < tomorrow:
            agenda.today.append(job)
        elif job.time < day_after:
            agenda.tomorrow.append(job)
    return agenda


def jobs_of(tank: TankStatus, now: datetime, display: DisplayUnits) -> list[Job]:
    """Return a tank's jobs, with those that are due first, and then the soonest."""
    jobs = [*_batch_jobs(tank, now, display), *_booking_jobs(tank, now, display)]
    return sorted(jobs, key=lambda job: (not job.is_due, job.time))


def _batch_jobs(tank: TankStatus, now: datetime, display: DisplayUnits) -> Iterator[Job]:
    if tank.batch is None:
        return
    for status in tank.batch.tasks:
        is_due, due = status.state == "due", status.due.median if status.due else None
        if is_due or (due and status.state != "done"):
            text, timing = describe_task(status.task, display), describe_timing(status, now, display)
            yield Job(due or now, tank, "task", text, timing, is_due, status)
    standing = {notice.alert.kind: notice.alert for notice in tank.notices if notice.stands}
    if alert := standing.get("sample_due"):
        yield Job(alert.time, tank, "sample", "Take a sample", alert.message.removeprefix(f"{tank.tank_id}: "), True)
    finish = tank.batch.finish
    if finish and finish.median > now and "finished" not in standing:
        answer, remark = describe_finish(tank, finish, "", now, display)
        yield Job(finish.median, tank, "finish", "Gravity should settle", f"Expected {answer} ({remark})")


def _booking_jobs(tank: TankStatus, now: datetime, display: DisplayUnits) -> Iterator[Job]:
    for booking in Bookings(tank.bookings).open_at(now):
        needed_at, brew = booking.needed_at or now, booking.brew
        text = "Have it empty and clean"
        if brew:
            text = f"Fill with {display.volume(brew.volume_l)} of {brew.brand or brew.style or 'the planned batch'}"
        yield Job(needed_at, tank, "booking", text, f"Booked for {display.moment(needed_at)}", needed_at <= now)
