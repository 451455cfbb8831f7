"""The rules for `low_nitrogen` and `og_mismatch`. A result counts until it is struck, repeated or added to."""

from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.alerts.states import AlertStates
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.chemistry.lab_calculations import OG_TOLERANCE_PLATO
from fermtwin.twin.chemistry.lab_results import LabResults
from fermtwin.twin.chemistry.mass_balance import MassBalance
from fermtwin.twin.wording.phrase import phrase

LOW_NITROGEN_MG_L = 140.0  # This is the usual least for both a 12 °P wort and a must.
TAKEN_UP_H = 24.0  # A result is judged only up to this hour, since yeast then takes most of the nitrogen up.
NUTRIENT_UNTIL_PERCENT = 65.0  # Past this attenuation, yeast takes up no nutrient, which then only feeds bacteria.
LAGGING_PERCENT = 8.0  # A later result is still judged in a batch whose attenuation is under this.


def judge_nitrogen(
    lab: LabResults, mass_balance: MassBalance, obs: BatchObservation | None, alerts: AlertStates
) -> list[Verdict]:
    """Judge the latest nitrogen. `obs` is of the latest slot, if that still tells how far the batch has fermented."""
    nitrogen_mg_l, result = lab.valid("nitrogen_mg_l", mass_balance), lab.latest("nitrogen_mg_l")
    if result is None or nitrogen_mg_l is None or nitrogen_mg_l >= LOW_NITROGEN_MG_L or "finished" in alerts.active:
        return [Clear("low_nitrogen", phrase("nitrogen_outdated"))]
    gravity = obs.latest_gravity if obs else None
    if gravity and gravity.attenuation_percent >= NUTRIENT_UNTIL_PERCENT:
        return [Clear("low_nitrogen", phrase("too_late_for_nutrient"))]
    if "low_nitrogen" in alerts.active or alerts.cleared_h.get("low_nitrogen", -1) > result.hours + TAKEN_UP_H:
        return []
    if result.hours > TAKEN_UP_H:
        attenuation_percent = obs.forecast.attenuation_percent if obs else None
        if attenuation_percent is None or attenuation_percent >= LAGGING_PERCENT:
            return []
    message = phrase("low_nitrogen", nitrogen_mg_l=nitrogen_mg_l, least_mg_l=LOW_NITROGEN_MG_L)
    return [Raise("low_nitrogen", Finding("warning", message))]


def judge_original_gravity(lab: LabResults, mass_balance: MassBalance, og_plato: float | None) -> list[Verdict]:
    found_plato = lab.valid("og_plato", mass_balance)
    if og_plato is None or found_plato is None or abs(found_plato - og_plato) <= OG_TOLERANCE_PLATO:
        return [Clear("og_mismatch", phrase("og_agrees"))]
    message = phrase("og_differs", found_plato=found_plato, og_plato=og_plato)
    return [Raise("og_mismatch", Finding("warning", message))]
