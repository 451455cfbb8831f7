"""`ProcessDraft`, a proposed process that applies to no batch until a person has saved it."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.schema.recipe import MAX_TASKS, TANK_C, Recipe

USUAL_TEMP_C = 20.0  # It stands in where the source gives no temperature.
LIMITS_MARGIN_C = 3.0  # A draft's limits lie this far outside its temperatures.


class ProcessDraft(BaseModel):
    """A brand and a recipe for it, with remarks on what the person should check."""

    brand: str
    recipe: Recipe
    remarks: list[str] = []


def drafted(
    brand: str,
    steps: Sequence[dict[str, Any]],
    tasks: Sequence[dict[str, Any]],
    expected: dict[str, Any],
    remarks: Sequence[str],
    units: Units,
    also_c: Sequence[float] = (),
) -> ProcessDraft:
    """Return a draft whose limits lie around its steps and `also_c`. `expected` holds the recipe's other fields."""
    remarks = list(remarks)
    temps_c = [step["temp_c"] for step in steps if step["kind"] != "crash"] + list(also_c)
    if not temps_c:
        temps_c = [USUAL_TEMP_C]
        remarks.append(f"No temperature was found, so {units.temp(USUAL_TEMP_C)} stands in. Set your own.")
    if len(tasks) > MAX_TASKS:
        remarks.append(f"Only the first {MAX_TASKS} of its {len(tasks)} tasks are kept.")
    fields = {
        "temp_c": temps_c[0],
        "min_c": max(round(min(temps_c) - LIMITS_MARGIN_C, 1), TANK_C[0]),
        "max_c": min(round(max(temps_c) + LIMITS_MARGIN_C, 1), TANK_C[1]),
        "steps": steps,
        "tasks": tasks[:MAX_TASKS],
    }
    try:
        recipe = Recipe.model_validate(fields | expected, context=units)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    return ProcessDraft(brand=brand, recipe=recipe, remarks=remarks)
