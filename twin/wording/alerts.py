"""The words of every alert, by the code that its rule gives.

A template may format a value as `{name:temp}`, `{name:gravity}` or `{name:gravity_change}`, to show it in the reader's
units. Codes and the names of their values are stored in checkpoints, so renaming one needs a migration.
"""

from typing import NamedTuple


class Wording(NamedTuple):
    """The templates of an alert's evidence, and of what to do. The reason for clearing an alert has no advice."""

    message: str
    advice: str = ""


_CHECK_COOLING = "Check the setpoint, and that the cooling is running."
_CHECK_VALVE = "Check the setpoint, and for a cooling valve stuck open. Yeast this cold may stop with sugar left."
_NO_COOLING = "Cool it if you can, since yeast that hot may die with sugar left. Fill the next one colder."
_CHECK_PITCH = "Check the gravity by hand, the temperature, and how much yeast was pitched."
_CHECK_SOURING = "Check it with a calibrated meter. If it is right, taste the batch and test it for bacteria."
_OVER_LIMIT = "Temperature is {temp_c:temp}, above the limit of {limit_c:temp}."
_OVER_SETPOINT = "Temperature is {temp_c:temp}, above its setpoint of {setpoint_c:temp}"
_BAND = (
    "gravity is {plato:gravity} on day {day:.1f}, when this brand is usually between {low_plato:gravity} and "
    "{high_plato:gravity}"
)

_FERMENTATION = {
    "no_start": Wording(
        "No sign of fermentation {hours:.0f} h after the pitch: gravity is still {plato:gravity}.",
        "Check the gravity by hand and the temperature. If it has not moved, pitch fresh yeast.",
    ),
    "started": Wording("Fermentation has started: gravity is down to {plato:gravity}."),
    "sluggish": Wording(
        "Slow, with sugar left: gravity fell {fall_plato:gravity_change} in {hours:.0f} h. It is at {plato:gravity}, "
        "and should reach {goal_plato:gravity} or less.",
        "{remedy}",
    ),
    "stuck": Wording("Is it stuck? Gravity has stayed near {plato:gravity} for {hours:.0f} h, {extent}.", "{remedy}"),
    "in_range": Wording("Gravity is in its expected range, at {plato:gravity}."),
    "soaking": Wording("It is soaking, and has had no yeast yet."),
    "stopped_on_purpose": Wording("It has been stopped at {plato:gravity} on purpose."),
    "called_normal": Wording("That is normal for this batch."),
    "stopped": Wording("It has now all but stopped."),
    "falling_again": Wording("Gravity is falling again, and is at {plato:gravity}."),
    "picked_up": Wording("It has picked up again, and is at {plato:gravity}."),
    "finished": Wording("Looks finished: gravity has held at {plato:gravity} for {hours:.0f} h, {extent}.", "{check}"),
    "risen_since_finish": Wording("Gravity has risen by {plato:gravity_change}: do not count on it being finished."),
    "fallen_since_finish": Wording("Gravity has fallen by {plato:gravity_change}: do not count on it being finished."),
    "sample_against_finish": Wording("A sample is far from the sensor: do not count on it being finished."),
    "sugar_left": Wording("Not finished: a sample has {sugar_g_l:g} g/L of sugar left."),
    "added_since_finish": Wording("{what} went in. Wait for gravity to settle again."),
}
_GRAVITY_COURSE = {
    "stepped": Wording(
        "Gravity has stepped from {from_plato:gravity} to {plato:gravity}, and stayed there.",
        "Was something added? Log it, or the alcohol will be wrong. If not, check the sensor or the sample.",
    ),
    "new_wort": Wording(
        "Gravity has risen from {from_plato:gravity} to {plato:gravity}. Is this a new batch, or was something added?",
        "End this batch and start the new one, log the addition, or strike the readings if they are wrong. "
        "Until then it gets no advice, and is not called finished.",
    ),
    "task_due": Wording("It is time to {tasks}.", "Log it once it is done."),
    "no_task_due": Wording("No task is due any longer."),
    "step_over": Wording("Gravity is now {plato:gravity}."),
    "step_explained": Wording("{what} has been logged."),
    "behind_band": Wording(f"Behind its brand: {_BAND}.", _CHECK_PITCH),
    "ahead_of_band": Wording(
        f"Ahead of its brand: {_BAND}.",
        "Check the temperature and the original gravity. "
        "Late in a batch, look for wild yeast or, in a dry-hopped beer, hop creep.",
    ),
    "back_in_band": Wording("Back inside its brand's band, at {plato:gravity}."),
    "past_its_end": Wording(
        "Still falling, at {plato:gravity}, when this brand is expected to end no lower than {lowest_plato:gravity}.",
        "Take a sample, to rule out a drifting sensor. Then look for wild yeast or, in a dry-hopped beer, hop creep. "
        "Do not package yet.",
    ),
    "band_over": Wording("The brand's band no longer applies to this batch."),
}
_TEMPERATURE = {
    "above_limit": Wording(_OVER_LIMIT, _CHECK_COOLING),
    "above_limit_uncooled": Wording(_OVER_LIMIT, _NO_COOLING),
    "will_peak": Wording("It is at {temp_c:temp}, and with no cooling should peak near {peak_c:temp}.", _NO_COOLING),
    "will_overheat": Wording(
        "Temperature is {temp_c:temp} and climbing away from its setpoint. "
        "The yeast's heat will take it past {limit_c:temp} within about {hours:.0f} h.",
        _CHECK_COOLING,
    ),
    "above_usual": Wording(
        "Temperature is {temp_c:temp} and rising, when this brand usually ferments at up to {usual_c:temp}.",
        _CHECK_COOLING,
    ),
    "rising_from_setpoint": Wording(f"{_OVER_SETPOINT}, and rising.", _CHECK_COOLING),
    "above_setpoint": Wording(f"{_OVER_SETPOINT}, and not coming down.", _CHECK_COOLING),
    "rewarmed": Wording(
        "It was crashed to {crashed_c:temp}, and has warmed to {temp_c:temp}. Was that meant?", _CHECK_COOLING
    ),
    "below_limit": Wording("Temperature is {temp_c:temp}, below the limit of {limit_c:temp}.", _CHECK_VALVE),
    "below_setpoint": Wording(
        "Temperature is {temp_c:temp}, below its setpoint of {setpoint_c:temp}, and not coming up.", _CHECK_VALVE
    ),
    "temperature_back": Wording("Temperature is back at {temp_c:temp}."),
}
_CHEMISTRY = {
    "ph_low": Wording("pH is {ph:.2f}, below the limit of {limit_ph:g}.", _CHECK_SOURING),
    "ph_high": Wording(
        "pH is {ph:.2f}, above the limit of {limit_ph:g}.",
        "Check it with a calibrated meter. If it is right, look for cleaning chemicals or dying yeast.",
    ),
    "souring": Wording(
        "pH has fallen by {fall_ph:.2f} to {ph:.2f} since most of the sugar went. Is it souring?", _CHECK_SOURING
    ),
    "ph_normal": Wording("pH is within its limits and steady, at {ph:.2f}."),
    "low_nitrogen": Wording(
        "Nitrogen is only {nitrogen_mg_l:.0f} mg/L, under {least_mg_l:.0f}: it may turn sluggish.",
        "Consider yeast nutrient, and log it.",
    ),
    "too_late_for_nutrient": Wording("It has fermented too far for nutrient to help."),
    "nitrogen_outdated": Wording("That result no longer counts."),
    "og_differs": Wording(
        "The analysis gives an original gravity of {found_plato:gravity}, not {og_plato:gravity}.",
        "Was the sample from this tank, or has something been added? Correct the batch, or strike the sample.",
    ),
    "og_agrees": Wording("No analysis now contradicts the original gravity."),
}
_SENSORS = {
    "silent": Wording(
        "No usable {quantities} reading for {minutes:.0f} minutes, since hour {last_h:.1f}.",
        "Check the sensor's battery and network. Until it is back, take samples by hand.",
    ),
    "battery_low": Wording("Low battery: {devices}.", "Charge or replace it, or be ready to take samples by hand."),
    "battery_charged": Wording("The battery has been charged, or its device has been gone for days."),
    "reporting": Wording("Readings are arriving again."),
    "sample_would_settle": Wording("No gravity has been entered for {hours:.0f} h.", "Take a sample: {why}."),
    "nothing_to_settle": Wording("A sample would settle nothing now."),
    "sampled": Wording("A gravity has been entered."),
    "wrong_units": Wording(
        "A sensor seems to send {units}.",
        "Change the device's unit, or what its bridge expects. Until then those values are not used.",
    ),
    "right_units": Wording("The sensor's units are right again."),
    "two_levels": Wording(
        "Gravity keeps jumping between two levels. Are two hydrometers sending under this tank's name?",
        "Give each device its own tank. Only one level is followed.",
    ),
    "impossible_values": Wording(
        "A sensor keeps sending values that no ferment can have.",
        "Check its probe, wiring and battery. Those values are not used.",
    ),
    "sensors_disagree": Wording(
        "Two sensors disagree: {first} and {second}.",
        "Check the tank by hand now, and strike the sensor that is wrong. A thermostat may be following it.",
    ),
    "frozen": Wording(
        "The sensor seems frozen: gravity was falling, and now neither it nor the temperature changes at all.",
        "Restart the sensor, and check the tank by hand. Its readings are ignored until they change.",
    ),
    "out_of_the_beer": Wording(
        "The float seems to be out of the liquid: it suddenly reads like water. Has the batch ended?",
        "If so, end the batch. If not, put the float back. Its readings are ignored until then.",
    ),
    "sample_disagrees": Wording(
        "The latest sample is {apart_plato:gravity_change} from the sensor, and is not used.",
        "Check the sensor's unit and the sample. Strike the one that is wrong.",
    ),
    "thermometer_disagrees": Wording(
        "A sample was at {sample_c:temp} while the probe read {probe_c:temp}.",
        "Check the tank by hand now, since a thermostat may be following that probe. Or correct the sample.",
    ),
    "began_off_og": Wording(
        "The original gravity was given as {og_plato:gravity}, but the sensor began at {first_plato:gravity}.",
        "Enter a sample to correct the sensor, or start the batch again with the right value.",
    ),
    "drifting": Wording(
        "Gravity has crept up by {rise_plato:gravity_change} over {days:.0f} days, which no ferment does.",
        "Enter a sample to correct the sensor, and clean it after this batch.",
    ),
    "believable": Wording("The sensor's readings are believable again."),
}
_SERVICE = {
    "control_stopped": Wording(
        "{cause}. fermtwin has stopped sending setpoints.",
        "The tank's own thermostat takes over. Check its setpoint now, then set the mode again.",
    ),
    "mode_set": Wording("A person has set the mode to {mode}."),
    "quarantined": Wording(
        "An internal error has set this tank aside ({error}). It gets no forecasts, alerts or setpoints.",
        "Watch it by hand, and report this. To try again, start batch {batch_id} once more.",
    ),
    "resumed": Wording("It starts afresh from its next readings."),
    "clock_leapt": Wording(
        "The clock says {tick:.16} UTC, after {clock:.16}. "
        "Forecasts and alerts are waiting for a time that can be trusted.",
        "Fix the host's clock. If it is right, run `fermtwin accept-clock`.",
    ),
    "clock_running": Wording("The clock is running again."),
    "inputs_lost": Wording(
        "{cause}.",
        "Check each running batch, its additions and its mode, and enter what is missing. Then `fermtwin accept-loss`.",
    ),
    "loss_accepted": Wording("A person has dealt with the lost inputs."),
    "record_changed": Wording("The batch's record has changed, and no longer gives cause for it."),
    "batch_ended": Wording("The batch has ended."),
    "batch_moved": Wording("The batch has moved to {to_tank_id}."),
    "batch_withdrawn": Wording("The batch's pitch has been withdrawn."),
    "batch_replaced": Wording("The tank's batch is now {batch_id}, which will be judged afresh."),
    # Release 0.1.0 stored finished sentences, which keep the units that they were written in.
    "stored_text": Wording("{message}", "{advice}"),
}
_SHORTAGE = (
    "Its tanks would need up to {peak_kw:.1f} kW from {since} to {until}, and it has {capacity_kw:.1f} kW. "
    "The largest loads are {tanks}."
)
_PLANNING = {
    "shortage": Wording(
        _SHORTAGE, "Follow those tanks' advice, put off a crash or a pitch, or find more cooling for those hours."
    ),
    "shortage_planned": Wording(_SHORTAGE, "Nothing need be done: the tanks' setpoints are planned around it."),
    "nearly_short": Wording(
        "The shortage has eased, but its tanks may still need {peak_kw:.1f} of its {capacity_kw:.1f} kW.",
        "Nothing need be done, unless more tanks are crashed or pitched.",
    ),
    "chiller_copes": Wording("Its load is now expected to stay within its capacity."),
    "chiller_failed": Wording(
        "It seems to have failed. {tanks} are warming above their setpoints, and little cooling arrives.",
        "Check the chiller, its pump, and the glycol's level and temperature.",
    ),
    "chiller_cools": Wording("Its tanks are being cooled again."),
    "deadline_at_risk": Wording(
        "The tank must be empty in {days:.1f} days, and the chance of that is {percent:.0f} % at best.",
        "Move the booking, or plan to move this batch to another tank. Do not crash it with sugar left.",
    ),
    "deadline_likely": Wording("The chance that the tank is empty in time is now {percent:.0f} %."),
    "no_deadline": Wording("The tank is no longer booked."),
}
ALERTS = _PLANNING | _FERMENTATION | _GRAVITY_COURSE | _TEMPERATURE | _CHEMISTRY | _SENSORS | _SERVICE

# The parts that fill the templates above.
FRAGMENTS = {
    "temp": "{value:temp}",
    "gravity": "{value:gravity}",
    "attenuation": "at {percent:.0f} % apparent attenuation",
    "residual_sugar": "with {sugar_g_l:g} g/L of sugar in the last sample",
    "fill": "A top-up",
    "addition": "An addition ({kind})",
    "confirm_beer": "Confirm with a sample, and test for diacetyl before you crash or package it.",
    "confirm_crashed": "Confirm with a sample before you package it.",
    "settles_start": "it will show how far the yeast has come",
    "settles_stall": "it will show whether the batch is still moving",
    "settles_finish": "the batch may have finished by now",
    "confirm_wine": "Confirm residual sugar before racking or adding sulphite.",
    "confirm_wash": "Confirm the gravity by hand before charging the still.",
    "remedy_chilled": "It is at {temp_c:temp} with sugar left, and may ferment again in the package. Was that meant?",
    "remedy_overheated": "It reached {temp_c:temp}, which may have killed the yeast. Cool it before you repitch.",
    "remedy_nutrient": (
        "Nitrogen was only {nitrogen_mg_l:g} mg/L. Check the gravity by hand, and consider yeast nutrient."
    ),
    "remedy_wash": "Check the gravity by hand. If it is right, repitch or distil it before bacteria take the sugar.",
    "remedy_rouse": "Check the gravity by hand. If it is right, warm and rouse the batch, and consider fresh yeast.",
    # Why control has stopped.
    "switched_to_local": "The tank has been switched to local control",
    "setpoint_not_ours": (
        "The setpoint is {in_force_c:temp}, not our {commanded_c:temp}: changed by hand, or commands are not "
        "arriving, as in an outage"
    ),
    "out_of_touch": "fermtwin was out of touch with the plant for {hours:.1f} h",
    "plant_silent": "The plant has not reported its setpoint for {minutes:.0f} minutes",
    "held_too_long": "{cause}, and {setpoint_c:temp} has been held for an hour",
    "readings_unusable": "The tank's readings are stale or cannot be trusted",
    "no_read_back": "The setpoint in force is no longer being read back",
    "no_gravity": "No gravity has been entered for {hours:.0f} h",
    "said_crashing": "A person has said that the batch is crashing, which its recipe has not come to",
    "no_plan": "No plan could be worked out",
    "recipe_changed": "The recipe has been changed",
    "batch_restarted": "The batch's pitch, name, end or move has been changed",
    "crash_taken_back": "The gravity on which the crash began has been corrected",
    "clock_set_back": "The clock has been set back",
    "log_gap": "Some inputs have been lost",
}
