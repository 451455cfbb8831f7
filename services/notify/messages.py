"""Words the message that a phone gets about one alert or several."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fermtwin.services.alert_subjects import matter_of, subject_of
from fermtwin.services.presentation.descriptions import natural_sort_key
from fermtwin.twin.alerts.names import headline
from fermtwin.twin.schema.outputs import Alert

BODY_CHARACTERS = 900  # Pushover takes 1,024.
NAMES_CHARACTERS = 600  # A message names no more new tanks than fit in this, and the rest follow in another.


class Notification(NamedTuple):
    title: str
    body: str
    severity: str


def compose_notification(alerts: Sequence[Alert]) -> Notification:
    """Return one message about new alerts of one kind and severity. It gives each tank's figures if they fit."""
    alerts = _distinct(alerts)
    first = alerts[0]
    if len(alerts) == 1:
        subject = subject_of(first)
        title = f"{subject}: {headline(first)}" if subject else headline(first)
        message = first.message.removeprefix(f"{subject}: ")
        return Notification(title, f"{message} {first.advice}".strip(), first.severity)
    subjects = "chillers" if first.chiller_id else "tanks"
    advice = list(dict.fromkeys(alert.advice for alert in alerts if alert.advice))
    body = "\n".join([*(alert.message for alert in alerts), *advice])
    if len(body) > BODY_CHARACTERS:
        names = ", ".join(subject_of(alert) or "" for alert in alerts)
        body = f"{names}\n{shortened([first.message, *advice[:1]], BODY_CHARACTERS - len(names))}"
    return Notification(f"{len(alerts)} {subjects}: {headline(first)}", body, first.severity)


def compose_reminder(alerts: Sequence[Alert]) -> Notification:
    """Return one message about the critical alerts that nobody has acknowledged."""
    alerts = _distinct(alerts)
    if len(alerts) > 1:
        return Notification(f"{len(alerts)} alerts are not yet acknowledged", shortened(by_kind(alerts)), "critical")
    single = compose_notification(alerts)
    return single._replace(body=f"{single.body} Nobody has acknowledged this yet.")


def by_kind(alerts: Iterable[Alert]) -> list[str]:
    """Return a line for each kind of alert with its tanks, such as "Too warm (2): FV1, FV2". Critical ones lead."""
    tanks_by_headline: dict[str, list[str]] = {}
    for alert in sorted(_distinct(alerts), key=lambda alert: alert.severity != "critical"):
        tanks_by_headline.setdefault(headline(alert), []).append(subject_of(alert) or "the whole cellar")
    return [f"{name} ({len(tank_ids)}): {', '.join(tank_ids)}" for name, tank_ids in tanks_by_headline.items()]


def shortened(lines: Sequence[str], characters: int = BODY_CHARACTERS) -> str:
    """Join lines into a text of at most so many characters, by cutting the ends off the longest."""
    width = characters
    while sum(min(len(line), width) + 1 for line in lines) > characters:
        width -= 1
    return "\n".join(textwrap.shorten(line, width, placeholder=" …") for line in lines)


def _distinct(alerts: Iterable[Alert]) -> list[Alert]:
    """Return one alert of each tank and kind, in the order of the tanks. Every partition raises a cellar-wide one."""
    distinct = {matter_of(alert): alert for alert in alerts}
    return sorted(distinct.values(), key=lambda alert: natural_sort_key(subject_of(alert) or ""))
