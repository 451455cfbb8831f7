"""`Advisor`, which plans the rest of one batch's temperature whenever new advice is due.

Alarms, a stall, the finish and a crash each have a simple rule. Otherwise it estimates the batch's kinetics, solves
the MPC, and checks the solution against the LSTM's forecast.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import timedelta
from statistics import median

import numpy as np

from fermtwin.control.estimation.kinetics import kinetics_of
from fermtwin.control.estimation.thermal import estimate_thermal
from fermtwin.control.planning.advice import Advice
from fermtwin.control.planning.deadline import Deadline
from fermtwin.control.planning.envelope import STRAYED_C, AdviceEnvelope, is_too_warm, reported_setpoint_c
from fermtwin.control.planning.mpc import Problem, durations_h, solve
from fermtwin.control.planning.plan import PROPOSAL_AHEAD_H, Plan
from fermtwin.control.planning.problem import PlanningState, build_problem
from fermtwin.control.planning.reasons import Cause, explain_plan, with_remark
from fermtwin.control.planning.washback import advise_washback
from fermtwin.control.supervision.guard import DEADBAND_C
from fermtwin.control.supervision.recipe_progress import RecipeProgress
from fermtwin.twin.alerts.observation import MOVED_PLATO, BatchObservation
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.batch.forecasting import ClosedSlot, NeedsInference
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.paths import FINISH_WITHIN_PLATO
from fermtwin.twin.forecast.model import PlanRequest
from fermtwin.twin.forecast.network import STEPS
from fermtwin.twin.schema.outputs import Proposal, ProposalStatus, setpoints_at
from fermtwin.twin.schema.recipe import Recipe
from fermtwin.twin.series.grid import PLATO, SLOT_H, TEMP
from fermtwin.twin.wording.phrase import phrase

ADVISE_EVERY_H = 3.0  # Advice is renewed this often.
WHILE_MOVING_H = 1.0  # It is renewed this often while the plan moves.
ADVICE_STANDS_H = 4.0  # It expires after this long, which leaves the next an hour to arrive.
PLAN_MOVING_C = 0.25  # A plan is moving if it changes by more than this soon.
MOVING_WITHIN_H = 8.0  # That is looked for this far ahead.
TEMP_STANDS_H = 1.5  # Advice needs a temperature that is no older than this.
GRAVITY_STANDS_H = 48.0  # It needs a gravity that is no older than this.
RESCUE_C = 3.0  # A stalling batch is warmed this far above its recipe.
LONGEST_REST_H = 168.0  # With no diacetyl test, a beer rests warm for this long after its finish.
TEST_STANDS_H = 48.0  # A diacetyl test ends that rest if it was passed this lately.
USUAL_PACE_MARGIN = 1.15  # A batch is behind once it needs this many times as long as the first forecast gave it.
SHOWS_PACE_H = 24.0  # Before this hour it can be behind only a finish that people have stated.
LEAST_CHANGE_C = 0.5  # Nobody is advised to make a smaller change than this, only to return to the recipe.
ON_RECIPE_C = 0.2  # A solution this close to the recipe is given as the recipe.
DISAGREEMENT_PLATO = 0.1  # The controller's gravity in 12 h may lie this far outside the LSTM's interval.
RESTING_BELOW_PLATO = 0.6  # With less sugar than this left, a warm plan is a diacetyl rest.
RISE_WITHIN_H = 6.0  # A plan that is warmer this far ahead, in a tank that cannot heat, is a free rise.
STALL_PROBABILITY = 0.6  # A batch that has been this likely to stop short is never planned below its recipe.

_NEVER_H = 1e9
_FORECAST_STEPS_H = np.linspace(SLOT_H, STEPS * SLOT_H, STEPS)
_SOLVER_STATUS: dict[Cause, ProposalStatus] = {"failed": "failed", "disagrees": "fallback"}


@dataclass
class Advisor:
    """Gives one batch's temperature advice, and remembers the latest."""

    envelope: AdviceEnvelope = field(default_factory=AdviceEnvelope)
    next_h: float = 0.0  # when advice is next due
    stall_risk: bool = False  # the yeast has at some time looked like stopping short
    usual_finish_h: float | None = None  # the twin's first forecast, from the style, gravity and temperature alone
    advice: Advice | None = None  # the latest, which also warm-starts the next solve
    recipe: Recipe | None = None  # the stated or assumed recipe that the latest was made within
    soonest_share: float = 1.0  # of the forecast's hours to the finish, which the warmest safe plan would take
    is_pressed: bool = False  # the latest plan hurries for a booking

    @property
    def proposal(self) -> Proposal | None:
        """The latest plan, without its reason."""
        return self.advice.proposal if self.advice else None

    def replan(self) -> None:
        """Give new advice when the next slot closes, since something has overtaken the latest."""
        self.next_h = 0.0

    def advise(
        self,
        twin: BatchTwin,
        closed: ClosedSlot,
        steps: RecipeProgress,
        commanded_c: float | None,
        only_advises: bool,
        deadline: Deadline | None,
    ) -> NeedsInference[Advice | None]:
        """Return new advice if it is due.

        There is none on stale data, while people chill the batch, or if it `only_advises` and nothing need change.
        """
        obs = closed.obs
        if obs.hours < self.next_h or obs.alerts.readings_invalid:
            return None
        temps_c = obs.series.values(TEMP, TEMP_STANDS_H)
        if not len(temps_c) or not len(obs.series.values(PLATO, GRAVITY_STANDS_H)):
            return None
        if obs.expected.is_uncooled(obs.series.og_plato):
            self.next_h = _NEVER_H
            return advise_washback(twin, obs)
        temp_c = float(temps_c[-1])
        recipe = self._choose_recipe(obs, steps, temp_c, is_commanded=commanded_c is not None)
        if recipe is None:
            self.advice = None
            return None

        from_c = self._setpoint_in_force_c(obs, recipe, steps, temp_c, commanded_c)
        state = self._planning_state(obs, recipe, steps, round(temp_c, 2), from_c)
        problem = build_problem(state)
        by_recipe = _plan_through(state, problem, problem.stages.target_c)
        status: ProposalStatus = "rule"
        if ruled := _plan_by_rule(obs, state, temp_c):
            plan, cause = ruled
        else:
            plan, cause = yield from self._optimise(closed, state, problem, by_recipe)
            if deadline and cause != "failed":
                plan, cause = yield from self._meet(deadline, closed, state, plan, cause)
            status = _SOLVER_STATUS.get(cause, "solved")

        self.is_pressed = cause == "deadline"
        self.recipe = recipe
        self.next_h = obs.hours + _hours_until_next(plan, cause)
        # With no recipe, the usual temperature is only where the tank has been, and no reason to go back there.
        is_needless = twin.started.recipe is None or np.abs(plan.setpoint_c - from_c).max() < LEAST_CHANGE_C
        if only_advises and cause in ("on_time", "finished") and is_needless and not steps.crash_waiting:
            self.advice = None
        else:
            self.advice = _advice(twin, obs, state, plan, by_recipe, cause, status, is_too_warm(obs, temp_c))
        return self.advice

    def _choose_recipe(
        self, obs: BatchObservation, steps: RecipeProgress, temp_c: float, is_commanded: bool
    ) -> Recipe | None:
        stated = obs.expected.started.recipe
        if stated and (is_commanded or steps.step(stated).kind == "crash"):
            return stated
        recipe = self.envelope.recipe(obs, temp_c)
        if not is_too_warm(obs, temp_c) and _is_in_peoples_hands(obs, recipe, steps, temp_c):
            return None
        if stated is None and "finished" in obs.alerts.active and not is_too_warm(obs, temp_c):
            return None
        return recipe

    def _setpoint_in_force_c(
        self, obs: BatchObservation, recipe: Recipe, steps: RecipeProgress, temp_c: float, commanded_c: float | None
    ) -> float:
        """Return the setpoint that the plan starts from, brought inside the recipe's and the alarm's limits."""
        if commanded_c is None:
            reported_c = reported_setpoint_c(obs.series)
            from_c = temp_c if reported_c is None else reported_c
        elif self.proposal and abs(self.proposal.at(obs.hours) - commanded_c) <= DEADBAND_C:
            # The guard's deadband would swallow a slow ramp that began afresh from the last command each hour.
            from_c = self.proposal.at(obs.hours)
        else:
            from_c = commanded_c
        from_c = float(np.clip(round(from_c, 3), *steps.outer_limits_c(recipe)))
        started = obs.expected.started
        return float(
            np.clip(from_c, *replace(obs.expected, step_limits_c=steps.alarm_limits_c(started.recipe)).limits_c)
        )

    def _planning_state(
        self, obs: BatchObservation, recipe: Recipe, steps: RecipeProgress, temp_c: float, from_c: float
    ) -> PlanningState:
        if self.usual_finish_h is None and obs.forecast.finish_hours:
            self.usual_finish_h = obs.forecast.finish_hours.median
        self.stall_risk = self.stall_risk or _may_stall(obs)
        stated_finish_h = _stated_finish_h(obs, recipe)
        due_h = stated_finish_h or None
        if due_h is None and self.usual_finish_h and obs.hours >= SHOWS_PACE_H:
            due_h = USUAL_PACE_MARGIN * self.usual_finish_h
        if _is_off_band(obs, "ahead_of_band"):  # Nothing calls for catching up, whatever the recipe's finish says.
            due_h = None
        return PlanningState(
            recipe=recipe,
            recipe_progress=steps,
            series=obs.series,
            kinetics=kinetics_of(obs, recipe.temp_c),
            thermal=estimate_thermal(obs.series.grid, recipe),
            temp_c=temp_c,
            setpoint_c=from_c,
            needs_diacetyl_rest=_needs_diacetyl_rest(obs),
            due_h=due_h,
            only_warmer=stated_finish_h is None or _is_off_band(obs, "behind_band"),
            stall_risk=self.stall_risk,
        )

    def _meet(
        self, deadline: Deadline, closed: ClosedSlot, state: PlanningState, plan: Plan, cause: Cause
    ) -> NeedsInference[tuple[Plan, Cause]]:
        """Return a plan that is in time for a booking: the given one if it is, and otherwise a warmer one."""
        if deadline.aim_in_h is None or deadline.finish_in_h is None:
            return plan, cause
        hurried = replace(state, deadline_in_h=deadline.aim_in_h)
        problem = build_problem(hurried)
        warmest = _plan_through(hurried, problem, problem.high_c)
        self.soonest_share = max(warmest.finish_h(state.kinetics, state.temp_c), 1) / deadline.finish_in_h.median
        if plan.finish_h(state.kinetics, state.temp_c) <= deadline.aim_in_h:
            return plan, cause
        hurried_plan, hurried_cause = yield from self._optimise(closed, hurried, problem, plan)
        return (hurried_plan, hurried_cause) if hurried_cause == "deadline" else (plan, cause)

    def _optimise(
        self, closed: ClosedSlot, state: PlanningState, problem: Problem, by_recipe: Plan
    ) -> NeedsInference[tuple[Plan, Cause]]:
        """Solve the MPC, and fall back to the recipe if the LSTM does not expect what the solution does."""
        follows = state.recipe.aim == "follow" and state.deadline_in_h is None
        on_recipe: Cause = "steps" if np.ptp(problem.stages.target_c) else "on_time"
        if follows and problem.overall.deadline_weight == 0:  # With no finish to steer for, there is nothing to solve.
            return by_recipe, on_recipe
        guess_c = problem.stages.target_c
        if self.proposal is not None:
            ends_h = state.series.hours + np.cumsum(durations_h(problem, guess_c))
            guess_c = setpoints_at(self.proposal.plan, ends_h.tolist())
        setpoints_c = solve(problem, guess_c)
        if setpoints_c is None:
            return Plan.towards(state.setpoint_c, state.setpoint_c, 1), "failed"
        plan = Plan(np.cumsum([0, *durations_h(problem, setpoints_c)]), np.array([state.setpoint_c, *setpoints_c]))
        above_recipe_c = median((setpoints_c - problem.stages.target_c).tolist())
        if follows and abs(above_recipe_c) < ON_RECIPE_C:
            return by_recipe, on_recipe

        under_plan = yield PlanRequest(closed.result.origin, plan.at(_FORECAST_STEPS_H))
        low_plato, _, high_plato = under_plan.plato[-1].round(3)
        our_plato = state.kinetics.plato(plan.thermal_time_h(state.kinetics, state.temp_c, _FORECAST_STEPS_H))[-1]
        if not low_plato - DISAGREEMENT_PLATO <= our_plato <= high_plato + DISAGREEMENT_PLATO:
            return by_recipe, "disagrees"
        if state.deadline_in_h is not None:
            return plan, "deadline"
        if follows:
            if above_recipe_c < 0 and state.only_warmer:
                return by_recipe, "on_time"
            return plan, "behind" if above_recipe_c > 0 else "ahead"
        if state.needs_diacetyl_rest and problem.stages.sugar_plato.sum() < RESTING_BELOW_PLATO:
            return plan, "rest"
        if state.thermal.cooling_only and plan.at(RISE_WITHIN_H) > state.setpoint_c:
            return plan, "rise"
        return plan, "speed"


def _is_in_peoples_hands(obs: BatchObservation, recipe: Recipe | None, steps: RecipeProgress, temp_c: float) -> bool:
    """Return whether people are plainly soaking, resting or crashing a batch, which any plan of ours would undo."""
    if obs.stage == "resting" and recipe and recipe.aim == "follow":
        return temp_c > steps.target_c(recipe, obs.hours) + STRAYED_C or obs.expected.started.recipe is None
    return obs.stage in ("soaking", "crashing") or (obs.stage == "conditioning" and obs.chilled)


def _plan_by_rule(obs: BatchObservation, state: PlanningState, temp_c: float) -> tuple[Plan, Cause] | None:
    """Return the plan for a case that needs no solver, the most urgent first."""
    recipe, steps, from_c = state.recipe, state.recipe_progress, state.setpoint_c
    step, target_c = steps.step(recipe), steps.target_c(recipe, obs.hours + PROPOSAL_AHEAD_H)
    cause: Cause
    if step.kind == "crash":
        to_c, cause = target_c, "crash"
    elif is_too_warm(obs, temp_c):
        to_c, cause = min(target_c, from_c), "too_warm"
    elif "temperature_low" in obs.alerts.active and from_c > temp_c:
        to_c, cause = max(target_c, from_c), "too_cold"
    elif obs.alerts.any_active("stuck", "sluggish", "late_start"):
        to_c, cause = min(max(target_c + RESCUE_C, from_c), recipe.limits_c(step)[1]), "stalling"
    elif "finished" in obs.alerts.active and not (state.needs_diacetyl_rest and recipe.aim == "speed"):
        to_c, cause = target_c, "finished"
    else:
        return None
    return Plan.towards(from_c, to_c, steps.ramp_c_per_h(recipe)), cause


def _plan_through(state: PlanningState, problem: Problem, temps_c: Array) -> Plan:
    """Return the plan that keeps to one temperature in each of a problem's stages."""
    stages = problem.stages
    hours = stages.thermal_time_h / state.kinetics.rate_factor(temps_c)
    return Plan.through(state.setpoint_c, hours, temps_c, stages.ramp_c_per_h)


def _advice(
    twin: BatchTwin,
    obs: BatchObservation,
    state: PlanningState,
    plan: Plan,
    by_recipe: Plan,
    cause: Cause,
    status: ProposalStatus,
    too_warm: bool,
) -> Advice:
    """Round a plan to a proposal, and give it its reason."""
    recipe, steps, hours = state.recipe, state.recipe_progress, obs.hours
    low_c, high_c = steps.outer_limits_c(recipe)
    finish_h = plan.finish_h(state.kinetics, state.temp_c)
    recipe_finish_h = by_recipe.finish_h(state.kinetics, state.temp_c)

    has_recipe = twin.started.recipe is not None
    reason = explain_plan(
        plan, cause, steps.target_c(recipe, hours + PROPOSAL_AHEAD_H), has_recipe, recipe_finish_h - finish_h
    )
    if not has_recipe and not too_warm:
        reason = with_remark(reason, phrase("no_recipe", low_c=low_c, high_c=high_c))
    if steps.timed_out:
        reason = with_remark(reason, phrase("step_timed_out"))
    if steps.crash_waiting:
        reason = with_remark(reason, phrase("crash_waits"))

    header = twin.header(hours, "proposal")
    points = plan.points(hours, (low_c, high_c), steps.ramp_c_per_h(recipe))
    has_finish = status != "rule" and finish_h > 0  # the kinetics say nothing of a batch that needs a rule
    proposal = Proposal(
        **header,
        setpoint_c=points[0].setpoint_c,
        from_c=state.setpoint_c,
        plan=points,
        reason="",
        status=status,
        finish_hours=round(hours + finish_h, 1) if has_finish else None,
        recipe_finish_hours=round(hours + recipe_finish_h, 1) if has_finish else None,
        expires_at=header["time"] + timedelta(hours=ADVICE_STANDS_H),
    )
    return Advice(proposal, reason)


def _hours_until_next(plan: Plan, cause: Cause) -> float:
    if cause == "failed":
        return SLOT_H
    is_moving = np.ptp(plan.at(np.arange(MOVING_WITHIN_H + 1))) > PLAN_MOVING_C
    return WHILE_MOVING_H if is_moving else ADVISE_EVERY_H


def _stated_finish_h(obs: BatchObservation, recipe: Recipe) -> float | None:
    """Return when the recipe, or else a band that people gave the batch, says that gravity usually finishes.

    A learnt band is no deadline, since its finish depends on how often the earlier batches were sampled.
    """
    band = obs.expected.started.reference
    if recipe.finish_hours is not None or band is None or band.highest_final_plato is None:
        return recipe.finish_hours
    has_finished = np.array(band.median) <= band.median[-1] + FINISH_WITHIN_PLATO
    return band.hours[int(np.argmax(has_finished))]


def _is_off_band(obs: BatchObservation, code: str) -> bool:
    alert = obs.alerts.active.get("off_reference")
    return alert is not None and alert.finding.message.code == code


def _needs_diacetyl_rest(obs: BatchObservation) -> bool:
    if not obs.expected.style.tests_diacetyl:
        return False
    finished = obs.alerts.active.get("finished")
    if finished is None:
        return True
    has_passed = obs.lab.valid("diacetyl_passed", obs.mass_balance, since_h=obs.hours - TEST_STANDS_H)
    return not has_passed and obs.hours - finished.raised_h <= LONGEST_REST_H


def _may_stall(obs: BatchObservation) -> bool:
    """Return whether an alert says so or, sooner, the estimate finds that more likely than not."""
    if obs.alerts.any_active("stuck", "sluggish"):
        return True
    gravity = obs.latest_gravity
    if gravity is None or obs.estimate is None or not gravity.has_started:
        return False
    return obs.estimate.probability_above(gravity.expected_final_plato + MOVED_PLATO, math.inf) > STALL_PROBABILITY
