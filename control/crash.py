"""Whether a person's approval of a crash holds. It is judged afresh until the crash begins."""

from fermtwin.twin.alerts.expectations import Expectations
from fermtwin.twin.batch_twin import BatchTwin
from fermtwin.twin.errors import InputError
from fermtwin.twin.events import CrashApproval


def check_approval(twin: BatchTwin, approval: CrashApproval) -> None:
    recipe, finish = twin.started.recipe, twin.forecast.finish_hours if twin.forecast else None
    if recipe is None or not recipe.steps or recipe.steps[-1].kind != "crash":
        raise InputError("this batch's recipe has no crash")
    # Diacetyl is made while sugar falls, so an earlier test proves nothing.
    if _needs_test(twin, approval) and not (finish and twin.journal.result("diacetyl_passed", finish.median)):
        raise InputError("gravity cannot tell diacetyl: enter a test passed since the finish, or waive it")
    if not still_holds(twin, approval):
        raise InputError("the batch has changed since that approval")


def still_holds(twin: BatchTwin, approval: CrashApproval) -> bool:
    """Not after an addition, a failed or struck test, a stall, or a finish that was taken back."""
    journal, book = twin.journal, twin.book
    tested_h, passed = journal.latest("diacetyl_passed") or (None, True)
    news_h = [journal.added_h, None if passed else tested_h, book.cleared_h.get("finished")]
    news_h += [finding.raised_h for kind, finding in book.standing.items() if kind in ("stuck", "sluggish")]
    if any(hours is not None and hours > twin.hours_at(approval.time) for hours in news_h):
        return False
    return not _needs_test(twin, approval) or bool(journal.result("diacetyl_passed"))


def _needs_test(twin: BatchTwin, approval: CrashApproval) -> bool:
    return not approval.waive_diacetyl and Expectations(twin.started).product in ("beer", None)
