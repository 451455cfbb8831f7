"""`RecipeProgress`: which step of its recipe a batch has reached, and when it moves to the next."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import lru_cache

from fermtwin.twin.schema.recipe import Recipe, Step


def steps_of(recipe: Recipe) -> list[Step]:
    """Return a recipe's steps. One that has none holds its temperature throughout."""
    return recipe.steps or _only_holding(recipe.temp_c)


@lru_cache(maxsize=256)
def _only_holding(temp_c: float) -> list[Step]:
    return [Step(kind="hold", temp_c=temp_c)]


@dataclass
class RecipeProgress:
    """The steps that a batch has begun. A step's time counts from its start, not from reaching its temperature."""

    began_h: list[float] = field(default_factory=lambda: [0.0])  # the hour at which each step so far began
    timed_out: bool = False  # the step before this one ended by its timeout
    crash_waiting: bool = False  # the crash is due, and has not been allowed
    evidence_h: dict[int, float] = field(default_factory=dict)  # by step that a gravity brought on, that gravity's hour

    def step(self, recipe: Recipe, back: int = 0) -> Step:
        """Return the present step, or the one that came `back` steps before it."""
        steps = steps_of(recipe)
        return steps[max(min(len(self.began_h), len(steps)) - 1 - back, 0)]

    def advance(
        self,
        recipe: Recipe,
        hours: float,
        attenuation_percent: float = 0,
        stable: bool = False,
        may_crash: bool = False,
        now_h: float = 0,
    ) -> bool:
        """Move past every step that is over at `hours`, and return whether any was. The last step never ends.

        An `attenuation_percent` of zero means that there is no new gravity. A step that a late gravity brings on
        begins at `now_h`, so that the tank still gets all of it.
        """
        steps, count_before = steps_of(recipe), len(self.began_h)
        now_h = max(now_h, hours)
        while len(self.began_h) < len(steps):
            step = self.step(recipe)
            earliest_h = self.began_h[-1] + (step.hours or 0)
            latest_h = self.began_h[-1] + (step.timeout_hours or math.inf)
            is_met = hours >= earliest_h and gravity_ends(step, attenuation_percent, stable)
            if not is_met and hours < latest_h:
                # Time alone says nothing new, and neither does a late gravity about a step that time has ended.
                if step.needs_gravity and attenuation_percent and now_h < latest_h:
                    self.crash_waiting = False
                break
            crash_is_next = steps[len(self.began_h)].kind == "crash"
            self.crash_waiting = crash_is_next and not may_crash
            if self.crash_waiting:
                break
            if crash_is_next or (is_met and step.needs_gravity):
                self.began_h.append(now_h)
            else:
                self.began_h.append(earliest_h if is_met else latest_h)
            self.timed_out = not is_met
            stable = False  # the next step must be stable by itself
        return len(self.began_h) > count_before

    def until(self, hours: float) -> "RecipeProgress":
        """Return the progress of a part of the batch that was split off at an hour."""
        began_h = [min(self.began_h[0], hours), *(began_h for began_h in self.began_h[1:] if began_h <= hours)]
        return RecipeProgress(
            began_h, evidence_h={step: at_h for step, at_h in self.evidence_h.items() if step < len(began_h)}
        )

    def counted_from(self, shift_h: float, recipe: Recipe | None) -> "RecipeProgress":
        """Return the progress from a pitch that is `shift_h` later. Steps that time alone has begun come due afresh."""
        is_crashing = recipe is not None and self.step(recipe).kind == "crash"
        kept = len(self.began_h) if is_crashing else max(self.evidence_h, default=0) + 1
        soaked_h = max(self.began_h[0] - shift_h, 0) if self.began_h[0] else 0.0
        began_h = [soaked_h, *(max(began_h - shift_h, 0) for began_h in self.began_h[1:kept])]
        return RecipeProgress(
            began_h, evidence_h={step: max(at_h - shift_h, 0) for step, at_h in self.evidence_h.items()}
        )

    def restart_first_step(self, hours: float) -> None:
        """Count the first step's time from an hour at which the batch was still soaking, and not from its pitch."""
        self.began_h[0] = hours

    def take_back(self, index: int) -> None:
        """Return to before a step that should not have begun. Those that have begun since go with it."""
        del self.began_h[index:]
        self.evidence_h = {step: at_h for step, at_h in self.evidence_h.items() if step < index}
        self.timed_out = self.crash_waiting = False

    def target_c(self, recipe: Recipe, hours: float) -> float:
        """Return the recipe's own temperature at an hour, by the steps that have begun."""
        steps = steps_of(recipe)
        index = min(max(bisect_right(self.began_h, hours) - 1, 0), len(steps) - 1)
        step = steps[index]
        if step.kind != "ramp" or step.hours is None:
            return step.temp_c
        from_c = steps[index - 1].temp_c if index else recipe.temp_c
        return from_c + (step.temp_c - from_c) * min(max(hours - self.began_h[index], 0) / step.hours, 1)

    def ramp_c_per_h(self, recipe: Recipe) -> float:
        return self.step(recipe).max_ramp_c_per_h or recipe.max_ramp_c_per_h

    def outer_limits_c(self, recipe: Recipe) -> tuple[float, float]:
        """Return the recipe's own limits, widened for a crash that has begun."""
        return min(recipe.min_c, recipe.limits_c(self.step(recipe))[0]), recipe.max_c

    def alarm_limits_c(self, recipe: Recipe | None, hours: float = math.inf) -> tuple[float, float] | None:
        """Return the limits of an hour's step and the one before, since the tank may still be on its way from that."""
        if recipe is None or not recipe.steps:
            return None
        begun_since = sum(began_h >= hours for began_h in self.began_h)
        low_c, high_c = recipe.limits_c(self.step(recipe, back=begun_since))
        last_low_c, last_high_c = recipe.limits_c(self.step(recipe, back=begun_since + 1))
        return min(low_c, last_low_c), max(high_c, last_high_c)


def gravity_ends(step: Step, attenuation_percent: float, is_stable: bool) -> bool:
    """Return whether gravity is as a step needs it to be before the next begins."""
    return attenuation_percent >= (step.attenuation_percent or 0) and (is_stable or not step.stable_hours)
