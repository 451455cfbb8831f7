"""What the page calls each field of an event, a setting or a log, in refusals, previews and the choice of columns."""

LABELS = {
    "tank_id": "Tank",
    "to_tank_id": "To tank",
    "batch_id": "Batch",
    "to_batch_id": "Name of that part",
    "name": "Name",
    "brand": "Brand",
    "style": "Style",
    "time": "Time",
    "kind": "Kind",
    "note": "Note",
    "plato": "Gravity",
    "og_plato": "Original gravity",
    "real_extract_plato": "Real extract",
    "temp_c": "Temperature",
    "setpoint_c": "Setpoint",
    "hydrometer_temp_c": "Hydrometer read at",
    "calibration_temp_c": "Calibrated at",
    "wort_correction_factor": "Wort correction factor",
    "ph": "pH",
    "refractometer": "Refractometer",
    "device": "Device",
    "pressure_bar": "Pressure (bar)",
    "abv_percent": "Alcohol (%)",
    "sugar_g_l": "Residual sugar (g/L)",
    "nitrogen_mg_l": "Nitrogen (mg/L)",
    "diacetyl_mg_l": "Total diacetyl (mg/L)",
    "volume_l": "Volume",
    "extract_kg": "Sugar",
    "amount": "Amount",
    "amount_unit": "Amount's unit",
    "yeast_strain": "Yeast strain",
    "yeast_generation": "Yeast generation",
    "pitch_rate": "Pitch rate",
    "gravity_unit": "Gravity's unit",
    "temp_unit": "Temperature's unit",
    "volume_unit": "Volume's unit",
    "time_zone": "Time zone",
    "quiet_hours": "Quiet hours",
    "digest_time": "Digest",
    "tanks": "Tanks",
    "prices": "Prices",
    "room_c": "Room temperature",
    "capacity_kw": "Capacity",
    "needed_at": "Needed at",
}
# A person who imports a log can choose the column of each of these.
CHOOSABLE_FIELDS = (
    "time",
    "plato",
    "temp_c",
    "batch_id",
    "tank_id",
    "ph",
    "setpoint_c",
    "sugar_g_l",
    "refractometer",
    "device",
)


def label_in_sentence(field: str) -> str:
    """Return a field's label as it reads in the middle of a sentence."""
    label = LABELS.get(field, field.replace("_", " "))
    return label[:1].lower() + label[1:]
