"""`BeerRecipe`, what a recipe from brewing software says about fermentation, and the process that follows from it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.processes.draft import ProcessDraft, drafted
from fermtwin.twin.chemistry.units import KG_PER_LB, LITRES_PER, plato_from_sg
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.base import MAX_NAME_LENGTH
from fermtwin.twin.schema.recipe import CRASH_BELOW_C, MAX_STEPS, SLOWEST_RAMP_C_PER_H, USUAL_RAMP_C_PER_H

SG_RANGE = (0.97, 1.2)
LARGEST_NUMBER = 1e9


class FermentationStage(NamedTuple):
    """A time at one temperature in the tank."""

    temp_c: float
    days: float | None
    is_crash: bool = False
    ramp_days: float | None = None  # of a ramp that leads up to it
    is_under_pressure: bool = False
    may_be_packaged: bool = False  # The file does not say whether it is in the tank or in the bottle.


class Ingredient(NamedTuple):
    """Something that goes into the tank, on a `day` after the pitch, or for some `contact_days`, or at neither."""

    action: Literal["dry_hop", "add_nutrient"]
    name: str | None
    grams: float | None
    day: float | None = None
    contact_days: float | None = None


@dataclass(frozen=True)
class BeerRecipe:
    """The parts of a BeerXML or Brewfather recipe that concern the tank, in metric units."""

    name: str | None
    og_sg: float | None
    final_sg: float | None
    volume_l: float | None
    yeast_strain: str | None
    stages: list[FermentationStage]
    ingredients: list[Ingredient]

    def draft(self, brand: str, display: DisplayUnits) -> ProcessDraft:
        """Return the process for a brand. Amounts become rates, so that they suit a batch of any size."""
        if len(self.stages) > MAX_STEPS:
            raise InputError(f"it has {len(self.stages):,} fermentation stages, and a process may have {MAX_STEPS}")
        stages = _up_to_the_crash(self.stages)
        remarks = []
        if len(stages) < len(self.stages):
            remarks.append("The stages after the cold crash are left out, since a crash is a process's last step.")
        if stages and stages[-1].may_be_packaged and not stages[-1].is_crash:
            temp = display.units.temp(stages.pop().temp_c)
            remarks.append(f"The last stage, at {temp}, is left out, since it may be in the bottle. If not, add it.")
        steps, tasks = _schedule(stages)
        fermenting_days = sum((one.ramp_days or 0) + (one.days or 0) for one in stages[:2] if not one.is_crash)
        for one in self.ingredients:
            when = _trigger(one, fermenting_days)
            tasks.append({"action": one.action, "name": one.name, **self._rate(one.grams, display), **when})
        if any(one.day is None for one in self.ingredients):
            remarks.append("The file does not say on which day some ingredients go in. Check those tasks.")
        tasks.sort(key=lambda task: task.get("day", fermenting_days))
        expected = {**self._gravities(), "yeast_strain": self.yeast_strain}
        return drafted(brand, steps, tasks, expected, remarks, display.units)

    def _gravities(self) -> dict[str, float]:
        for name, sg in (("original", self.og_sg), ("final", self.final_sg)):
            if sg and not SG_RANGE[0] <= sg <= SG_RANGE[1]:
                raise InputError(f"its {name} gravity, {sg:g}, is not a specific gravity")
        if not self.og_sg or self.og_sg <= 1:  # Programs write 1.000 for a gravity that was never entered.
            return {}
        og_plato = plato_from_sg(self.og_sg)
        gravities = {"og_plato": round(og_plato, 2)}
        if self.final_sg:
            if self.final_sg >= self.og_sg:
                raise InputError("its final gravity is not below its original gravity")
            gravities["attenuation_percent"] = round(100 * (1 - plato_from_sg(self.final_sg) / og_plato), 1)
        return gravities

    def _rate(self, grams: float | None, display: DisplayUnits) -> dict[str, Any]:
        if not (grams and self.volume_l):
            return {}
        rate, unit = grams / self.volume_l, "g_per_l"
        if display.weight_label == "lb":
            rate, unit = rate * LITRES_PER["bbl"] / (1000 * KG_PER_LB), "lb_per_bbl"
        return {"amount": float(f"{rate:.3g}"), "amount_unit": unit}


def read_number(value: object, field: str) -> float | None:
    """Return a file's number, or None if it is missing or empty. Some programs write a comma, or a unit after it."""
    words = str("" if value is None else value).replace(",", ".").split()
    if not words:
        return None
    try:
        number = float(words[0])
    except ValueError:
        number = math.nan
    if not abs(number) < LARGEST_NUMBER:
        raise InputError(f"{field}: {value!r:.40} is not a number")
    return number


def read_name(*parts: object) -> str | None:
    """Return a file's texts as one name of one line, or None if they are all empty."""
    text = " ".join(" ".join(str(part) for part in parts if part is not None).split())
    return "".join(filter(str.isprintable, text))[:MAX_NAME_LENGTH].strip() or None


def _up_to_the_crash(stages: list[FermentationStage]) -> list[FermentationStage]:
    """Return the stages up to the first that is called a crash or is cold enough to be one, marked as such."""
    kept: list[FermentationStage] = []
    for stage in stages:
        warmest_c = max((earlier.temp_c for earlier in kept), default=-math.inf)
        is_crash = stage.temp_c < warmest_c - (0 if stage.is_crash else CRASH_BELOW_C)
        kept.append(stage._replace(is_crash=is_crash))
        if is_crash:
            break
    return kept


def _schedule(stages: list[FermentationStage]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the steps for some stages, and the tasks that begin them: a crash, and spunding."""
    steps: list[dict[str, Any]] = []
    tasks: list[dict[str, Any]] = []
    day, is_spunded = 0.0, False
    for number, stage in enumerate(stages, 1):
        if stage.is_crash:
            tasks.append({"action": "crash", "day": day})
        elif stage.is_under_pressure and not is_spunded:
            tasks.append({"action": "spund", "day": day})
            is_spunded = True
        if stage.ramp_days and steps and not stage.is_crash:
            steps.append({"kind": "ramp", "temp_c": round(stage.temp_c, 2), "hours": 24 * stage.ramp_days})
            day += stage.ramp_days
        if not stage.days and number < len(stages):
            raise InputError(f"its fermentation stage {number} has no length")
        if stage.is_crash:
            steps.append(_crash_step(stage, from_c=steps[-1]["temp_c"]))
        else:
            hours = 24 * stage.days if stage.days else None
            steps.append({"kind": "hold", "temp_c": round(stage.temp_c, 2), "hours": hours})
        day += stage.days or 0
    return steps, tasks


def _crash_step(stage: FermentationStage, from_c: float) -> dict[str, Any]:
    """Return the step for a crash. Its ramp is a part of it, since no other step may cool a tank so far."""
    ramp_h = 24 * (stage.ramp_days or 0)
    hours = ramp_h + 24 * stage.days if stage.days else None
    step = {"kind": "crash", "temp_c": round(stage.temp_c, 2), "hours": hours}
    fall_c = abs(from_c - stage.temp_c)
    if fall_c < USUAL_RAMP_C_PER_H * ramp_h:
        step["max_ramp_c_per_h"] = max(round(fall_c / ramp_h, 3), SLOWEST_RAMP_C_PER_H)
    return step


def _trigger(ingredient: Ingredient, fermenting_days: float) -> dict[str, Any]:
    """Return when an ingredient goes in. Its days of contact count back from the end of fermentation, if they fit."""
    if ingredient.day is not None:
        return {"day": ingredient.day}
    if ingredient.contact_days and ingredient.contact_days < fermenting_days:
        return {"day": round(fermenting_days - ingredient.contact_days, 1)}
    return {"stage": "resting" if ingredient.action == "dry_hop" else "fermenting"}
