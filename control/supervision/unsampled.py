"""Chooses the setpoint of a tank in `automatic` that has no plan because nobody has sampled it, as over a weekend."""

from fermtwin.control.planning.advisor import GRAVITY_STANDS_H
from fermtwin.control.supervision.crash import STALLS
from fermtwin.control.supervision.recipe_progress import RecipeProgress
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.schema.recipe import Recipe
from fermtwin.twin.wording.phrase import Phrase, phrase

LONGEST_UNSAMPLED_H = 96.0  # With no sample to plan from, the recipe is followed until the last one is this old.


def wanted_without_plan_c(
    twin: BatchTwin, recipe: Recipe, steps: RecipeProgress, hours: float, commanded_c: float
) -> float | Phrase:
    """Return the recipe's temperature at an hour if a sound batch lacks only a sample, or else why there is none."""
    sampled_h = twin.history.last_h("plato")
    unsampled_h = twin.now_h - (sampled_h or 0)
    if sampled_h is not None and unsampled_h < GRAVITY_STANDS_H:
        return phrase("no_plan")
    target_c = steps.target_c(recipe, hours)
    if steps.step(recipe).kind == "crash":
        return target_c
    if unsampled_h > LONGEST_UNSAMPLED_H or twin.alerts.any_active("temperature_high", "temperature_low"):
        return phrase("no_gravity", hours=unsampled_h)
    if recipe.aim == "speed" or twin.alerts.any_active(*STALLS):
        return max(target_c, commanded_c)  # Its plan ran warmer than the recipe, and yeast that is cooled may stop.
    return target_c
