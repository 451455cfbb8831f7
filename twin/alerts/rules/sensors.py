"""The rules for `sensor_fault` and `unit_mismatch`: an instrument whose readings cannot be believed."""

from collections.abc import Iterator

from fermtwin.twin.alerts.observation import CREEP_DAYS, CREEP_PLATO_PER_DAY, SAW_PITCH_H, BatchObservation
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.series.fusion import Merged
from fermtwin.twin.series.grid import PLATO, TEMP
from fermtwin.twin.series.validation import ReadingValidator
from fermtwin.twin.wording.phrase import phrase

SENSOR_OFF_OG_PLATO = 1.5  # A sensor that begins further than this from the stated original gravity is in doubt.
SENSOR_OFF_OG_SHARE = 0.1  # It must also be off by more than this share of that gravity.
SETTLES_H = 12.0  # It is judged this long after its first gravity.

_WRONG_UNITS = {"fahrenheit": "temperatures in °F, not °C", "sg": "specific gravities, not °P"}


def judge_sensors(validator: ReadingValidator, diagnosis: Finding | None, hours: float) -> Iterator[Verdict]:
    """Judge both alerts, by single readings and by `diagnosis`, which `diagnose_sensors` made of the last slot."""
    problems = validator.problems(hours)
    if wrong_units := [words for problem, words in _WRONG_UNITS.items() if problem in problems]:
        message = phrase("wrong_units", units=" and ".join(wrong_units))
        yield Raise("unit_mismatch", Finding("warning", message, invalidates_readings=True))
    else:
        yield Clear("unit_mismatch", phrase("right_units"))

    if "jump" in problems:
        yield Raise("sensor_fault", Finding("warning", phrase("two_levels"), invalidates_readings=True))
    elif "impossible" in problems and not (diagnosis and diagnosis.invalidates_readings):
        yield Raise("sensor_fault", Finding("warning", phrase("impossible_values")))
    elif diagnosis:
        yield Raise("sensor_fault", diagnosis)
    else:
        yield Clear("sensor_fault", phrase("believable"))


def diagnose_sensors(merged: Merged, obs: BatchObservation) -> Finding | None:
    """Return the gravest reason that the batch's history gives to distrust its instruments, if there is one."""
    if merged.conflict:
        channel, first, second = merged.conflict
        unit = "temp" if channel == TEMP else "gravity"
        message = phrase("sensors_disagree", first=phrase(unit, value=first), second=phrase(unit, value=second))
        return Finding("critical", message, invalidates_readings=True)
    if merged.frozen and not merged.in_water:
        return Finding("warning", phrase("frozen"), invalidates_readings=True)
    if merged.disagreement_plato is not None:
        message = phrase("sample_disagrees", apart_plato=abs(merged.disagreement_plato))
        return Finding("warning", message, invalidates_readings=True)
    if merged.in_water:  # Its readings are left out, so those that remain can be acted on.
        return Finding("warning", phrase("out_of_the_beer"))
    if merged.thermometer_conflict_c:  # Commands go on, since the plant's own thermostat has no better probe.
        sample_c, probe_c = merged.thermometer_conflict_c
        message = phrase("thermometer_disagrees", sample_c=sample_c, probe_c=probe_c)
        return Finding("warning", message, quantities=("temperature",))
    if obs.by_hand:
        return None
    return _diagnose_offset(obs) or _diagnose_drift(obs)


def _diagnose_offset(obs: BatchObservation) -> Finding | None:
    series = obs.series
    og_plato, first_plato = series.stated_og_plato, series.first_plato
    is_corrected = any(one.bias_spread is not None for one in series.instruments)  # A sample has settled it.
    if not og_plato or first_plato is None or is_corrected or obs.stage == "soaking":
        return None
    if series.first_h > SAW_PITCH_H or obs.hours - series.first_h < SETTLES_H:
        return None
    # A float may take hours to find its level, so it must have been off, the same way, after that too.
    settled_plato = series.at(PLATO, series.first_h + SETTLES_H)
    lowest_plato, highest_plato = sorted([first_plato, first_plato if settled_plato is None else settled_plato])
    least_plato = max(SENSOR_OFF_OG_PLATO, SENSOR_OFF_OG_SHARE * og_plato)
    if lowest_plato - og_plato > least_plato or highest_plato - og_plato < -least_plato:
        message = phrase("began_off_og", og_plato=og_plato, first_plato=first_plato)
        return Finding("warning", message, quantities=("gravity",))
    return None


def _diagnose_drift(obs: BatchObservation) -> Finding | None:
    least_plato = 0 if "sensor_fault" in obs.alerts.active else CREEP_PLATO_PER_DAY
    if obs.creep_plato_per_day <= least_plato or obs.stage == "soaking":
        return None
    message = phrase("drifting", rise_plato=CREEP_DAYS * obs.creep_plato_per_day, days=CREEP_DAYS)
    return Finding("warning", message, quantities=("gravity",))
