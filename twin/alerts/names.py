"""What people call each alert."""

from fermtwin.twin.outputs import Alert, AlertKind

NAMES: dict[AlertKind, str] = {
    "late_start": "Late start",
    "sluggish": "Sluggish",
    "stuck": "Stuck?",
    "finished": "Looks finished",
    "off_reference": "Off its usual curve",
    "gravity_step": "Gravity jumped",
    "temperature_high": "Too warm",
    "temperature_low": "Too cold",
    "ph_abnormal": "Unusual pH",
    "og_mismatch": "Original gravity differs",
    "low_nitrogen": "Low nitrogen",
    "sensor_silent": "Sensor silent",
    "sample_due": "Sample due",
    "sensor_fault": "Sensor fault",
    "unit_mismatch": "Wrong unit",
    "control_fault": "Control stopped",
    "clock_fault": "Clock wrong",
    "inputs_lost": "Records lost",
    "tank_fault": "Tank set aside",
}


def headline(alert: Alert) -> str:
    return "Not finished after all" if (alert.kind, alert.state) == ("finished", "cleared") else NAMES[alert.kind]
