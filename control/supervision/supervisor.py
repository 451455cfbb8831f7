"""`Supervisor`, which decides for one batch who may move its setpoint, and stops commanding when anything is wrong."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fermtwin.control.planning.advice import Advice
from fermtwin.control.planning.advisor import Advisor
from fermtwin.control.planning.deadline import Deadline, judge_deadline
from fermtwin.control.planning.envelope import reported_setpoint_c
from fermtwin.control.supervision import evidence
from fermtwin.control.supervision.allocation import Allocated
from fermtwin.control.supervision.crash import STALLS, ApprovedCrash, is_crash_logged_since
from fermtwin.control.supervision.guard import LEASE, LONGEST_HOLD, READ_BACK_C, Guard, HeldTooLong
from fermtwin.control.supervision.modes import State, Trigger, next_state
from fermtwin.control.supervision.plant_reports import PlantReports
from fermtwin.control.supervision.recipe_progress import RecipeProgress
from fermtwin.control.supervision.unsampled import wanted_without_plan_c
from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.alerts.record import AlertRecord
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise
from fermtwin.twin.batch.batch_twin import BatchTwin, Judged
from fermtwin.twin.batch.forecasting import ClosedSlot, NeedsInference
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Allocation, Approval, CrashApproval, Decline, Mode, Reading, TankBooked
from fermtwin.twin.schema.outputs import Proposal, Setpoint, output_id, setpoint_at
from fermtwin.twin.schema.recipe import Recipe
from fermtwin.twin.series.grid import SLOT_H, TEMP
from fermtwin.twin.wording.phrase import Phrase, phrase

LOOK_AHEAD_H = 0.25  # A command is the plan's value this far ahead, which is when its lease ends.
UNPRESSED_PROBABILITY = 0.98  # A chiller may slow a booked tank that is this sure to be in time.


@dataclass
class Supervisor:
    """One batch's mode, its approvals and its place in its recipe.

    `state` changes only through `_transition`, by the table in `modes`. There is a `guard` exactly while the state
    commands, and an `approval` exactly while one is being followed.
    """

    state: State = State.ADVISING
    mode_time: datetime | None = None  # when the mode last changed. An older arming is refused
    guard: Guard | None = None
    approval: Approval | None = None
    approved_limits_c: tuple[float, float] = (0, 0)  # those of the step at `approval`, or of one gone back to
    commanded: Setpoint | None = None  # the latest command, which outlives a re-arming
    crash: ApprovedCrash | None = None
    offered: dict[str, datetime] = field(default_factory=dict)  # when each proposal that can be approved expires
    advisor: Advisor = field(default_factory=Advisor)
    recipe_progress: RecipeProgress = field(default_factory=RecipeProgress)
    plant: PlantReports = field(default_factory=PlantReports)
    allocated: Allocated | None = None  # its chiller's plan for it, which takes the place of its own advice
    on_time_probability: float | None = None  # that its tank is empty for the next booking

    # What it can be asked.

    @property
    def mode(self) -> Mode:
        return self.state.mode

    @property
    def read_back(self) -> tuple[datetime, float] | None:
        return self.plant.read_back

    @property
    def open_advice(self) -> Advice | None:
        """The latest advice, unless it has been declined or withdrawn."""
        advice = self.allocated.advice if self.allocated else self.advisor.advice
        if advice is None or advice.proposal.id not in self.offered or self.state is State.OFF:
            return None
        return advice

    @property
    def is_pressed(self) -> bool:
        """Whether its tank is booked so soon that it has no time to give up."""
        chance = self.on_time_probability
        return self.advisor.is_pressed or (chance is not None and chance < UNPRESSED_PROBABILITY)

    def may_be_allocated(self, twin: BatchTwin) -> bool:
        """Return whether a chiller's plan may move it. A batch in trouble, or in people's hands, goes its own way."""
        recipe, stage = twin.started.recipe, twin.forecast.stage if twin.forecast else None
        if recipe is None or self.state is State.OFF or twin.alerts.readings_invalid:
            return False
        if twin.alerts.any_active(*STALLS, "temperature_high", "temperature_low", "tank_fault"):
            return False
        if self.recipe_progress.step(recipe).kind == "crash":
            return self.advisor.proposal is not None
        if self.state is State.AUTOMATIC:
            return self.advisor.proposal is not None and stage in ("lag", "fermenting", "resting")
        return stage in ("lag", "fermenting")

    def allocation_basis(self, twin: BatchTwin) -> str:
        """Return a name for the batch's course. An allocation that was planned for another no longer holds."""
        course = len(self.recipe_progress.began_h), self.state is State.AUTOMATIC, self.may_be_allocated(twin)
        return output_id(twin.record.id, twin.started.time, twin.started.recipe, *course, self.advisor.stall_risk)

    def open_proposal(self, units: Units) -> Proposal | None:
        return self.open_advice.worded(units) if self.open_advice else None

    def change_fingerprint(self) -> tuple[object, ...]:
        """Return all of its state that time can change without causing an output."""
        steps = self.recipe_progress
        return (
            self.state,
            len(steps.began_h),
            steps.crash_waiting,
            self.crash is None,
            self.plant.awaited_since,
            self.allocated is None,
        )

    def deadlines(self) -> list[datetime]:
        """Return the times at which it needs a tick: when the next command is due, and when the approval ends."""
        deadlines = []
        if self.guard:
            deadlines.append(self.guard.due)
        if self.approval:
            deadlines.append(self.approval.until)
        return deadlines

    def successor(self, recipe_progress: RecipeProgress, is_same_batch: bool) -> "Supervisor":
        """Return a supervisor, which commands nothing, for the tank's next batch or for this one begun again."""
        state = State.OFF if is_same_batch and self.state is State.OFF else State.ADVISING
        plant = PlantReports(self.plant.read_back, self.plant.switch)
        return Supervisor(state, recipe_progress=recipe_progress, plant=plant)

    # What people tell it.

    def set_mode(self, twin: BatchTwin, mode: Mode, time: datetime, units: Units) -> list[AlertRecord]:
        """Change the mode, or raise the reason why not. Setting any mode clears a `control_fault`."""
        if mode in ("approve", "automatic") and self.mode_time and time < self.mode_time:
            raise InputError("the mode has been changed since")
        if mode == "approve" and (self.plant.is_local or "control_fault" in twin.alerts.active):
            self.plant.setpoint_to_take_over_c(twin, time)  # or the alert would be cleared with its cause still there
        self.mode_time = max(time, self.mode_time or time)
        if mode != self.mode:
            if mode == "automatic" and twin.started.recipe is None:
                raise InputError("automatic needs a recipe: give one in batch_started")
            self._transition(Trigger(mode), guard=self._engage(twin, time, units) if mode == "automatic" else None)
            self.advisor.replan()
        return twin.apply([Clear("control_fault", phrase("mode_set", mode=mode))])

    def approve(self, twin: BatchTwin, approval: Approval, units: Units) -> None:
        """Begin to follow an approved plan, or raise the reason why not."""
        if next_state(self.state, Trigger.APPROVAL) is None:
            raise InputError(f"the mode is {self.mode}: set it to approve first")
        earlier_times = [self.mode_time, self.approval.time if self.approval else None]
        if any(time is not None and approval.time < time for time in earlier_times):
            raise InputError("a later approval or mode has been given since")
        if approval.proposal_id and self.offered.get(approval.proposal_id, approval.time) <= approval.time:
            raise InputError("that proposal has expired, or been declined")
        recipe = self._recipe(twin)
        low_c, high_c = recipe.limits_c(self.recipe_progress.step(recipe))
        if not approval.proposal_id and any(not low_c <= point.setpoint_c <= high_c for point in approval.plan):
            raise InputError(f"a setpoint must lie between {units.temp(low_c)} and {units.temp(high_c)}")
        self._transition(Trigger.APPROVAL, self.guard or self._engage(twin, approval.time, units), approval)
        self.approved_limits_c = low_c, high_c

    def decline(self, event: Decline) -> None:
        if self.state is State.AUTOMATIC or (self.approval and self.approval.proposal_id == event.proposal_id):
            raise InputError("that plan is already running: change the mode to stop it")
        self.offered.pop(event.proposal_id, None)

    def approve_crash(self, twin: BatchTwin, approval: CrashApproval) -> None:
        self.crash = ApprovedCrash.accept(twin, approval, is_due=self.recipe_progress.crash_waiting)
        self.advisor.replan()

    def withdraw_crash(self) -> None:
        """Make a crash that has not begun wait for a new approval, as after an addition or a failed test."""
        self.crash = None

    def change_recipe(self, twin: BatchTwin) -> list[AlertRecord]:
        """Go on under the batch's new recipe. Steps stay taken, though not into a crash, and commands stop."""
        steps = twin.started.recipe.steps if twin.started.recipe else []
        before_crash = max(sum(step.kind != "crash" for step in steps), 1)
        self.recipe_progress = RecipeProgress(self.recipe_progress.began_h[:before_crash])
        self.advisor = Advisor()
        self.withdraw_crash()
        return self.disengage(twin, phrase("recipe_changed")) if self.guard else []

    def on_correction(self, twin: BatchTwin, judged: Judged) -> list[AlertRecord]:
        """Withdraw the advice, and go back over the recipe's steps, that rested on what has just been corrected."""
        self.offered = {}
        self.advisor.replan()
        self.advisor.stall_risk = any(kind in twin.alerts.changes for kind in ("stuck", "sluggish"))
        recipe, steps, was_crashing = twin.started.recipe, self.recipe_progress, False
        for index, evidence_h in sorted(steps.evidence_h.items(), reverse=True):
            if recipe is None or evidence_h < judged.from_h - SLOT_H:
                break
            if any(evidence.allows(obs, recipe.steps[index - 1], recipe.steps[index]) for obs in judged.with_gravity):
                break
            was_crashing = was_crashing or steps.step(recipe).kind == "crash"
            self._take_back(recipe, index)
        if not was_crashing:
            return []
        self.withdraw_crash()
        # Whether beer that has been chilled should be warmed again is for a person to say.
        return self.disengage(twin, phrase("crash_taken_back")) if self.guard else []

    # What the plant, the twin and the clock tell it.

    def on_reading(self, twin: BatchTwin | None, reading: Reading) -> list[AlertRecord]:
        """Note the plant's report, and give way to it: its switch, or a setpoint that is not ours, ends our control."""
        out_of_touch = self._out_of_touch(reading.time)
        self.plant.note(reading)
        if self.guard is None or twin is None or (self.approval and reading.time >= self.approval.until):
            return []
        if out_of_touch:
            return self.disengage(twin, out_of_touch)
        if self.plant.is_local or (reading.remote is False and reading.time > self.guard.since):
            return self.disengage(twin, phrase("switched_to_local"))
        if reading.setpoint_c is not None and not self.guard.explains(reading.setpoint_c, reading.time):
            cause = phrase("setpoint_not_ours", in_force_c=reading.setpoint_c, commanded_c=self.guard.setpoint_c)
            return self.disengage(twin, cause)
        return []

    def on_alerts(self, alerts: Iterable[AlertRecord]) -> None:
        """Withdraw the approval or the advice that an alert overtakes, however late that alert has come."""
        for alert in alerts:
            is_stall = alert.state == "raised" and alert.kind in STALLS
            if is_stall or (alert.state, alert.kind) == ("cleared", "finished"):
                self.withdraw_crash()
            if alert.kind in ("temperature_high", "temperature_low"):
                self.advisor.replan()
                if alert.state == "raised":
                    self.offered = {}

    def on_closed_slot(
        self, twin: BatchTwin, closed: ClosedSlot, booking: TankBooked | None
    ) -> NeedsInference[list[Advice | AlertRecord]]:
        """Follow the recipe by the slot's gravity, and return any advice that is due, and any news of a booking."""
        steps, advice = self.recipe_progress, None
        self.follow_recipe(twin, twin.now_h, closed.obs)
        self._drop_outdated_allocation(twin, twin.time_at(twin.now_h))
        if self.state is not State.OFF:
            commanded_c = self.guard.setpoint_c if self.guard else None
            deadline = Deadline.of(twin, steps, booking)
            advice = yield from self.advisor.advise(twin, closed, steps, commanded_c, self.mode == "advise", deadline)
        offered = self._offer(advice) if advice and not self.allocated else []
        return [*offered, *self.judge_booking(twin, booking)]

    def on_allocation(self, twin: BatchTwin, event: Allocation) -> list[Advice]:
        """Take its chiller's plan, and return the advice that it gives. One that is empty or outdated gives none."""
        from_c = self.guard.setpoint_c if self.guard else reported_setpoint_c(twin.series())
        if from_c is None:
            from_c = twin.series().latest(TEMP, math.inf)
        is_current = event.basis == self.allocation_basis(twin) and twin.time_at(twin.now_h) < event.until
        if not event.plan or from_c is None or not is_current or not self.may_be_allocated(twin):
            self.drop_allocation()
            return []
        self.allocated = Allocated.of(twin, self.recipe_progress, event, from_c)
        return self._offer(self.allocated.advice)

    def judge_booking(self, twin: BatchTwin, booking: TankBooked | None) -> list[AlertRecord]:
        """Work out how likely the tank is to be empty for its next booking, and return any change of that alert."""
        if booking is None and self.on_time_probability is None and "deadline_at_risk" not in twin.alerts.active:
            return []
        deadline = Deadline.of(twin, self.recipe_progress, booking)
        soonest_share = 1 if self.state is State.OFF else self.advisor.soonest_share
        self.on_time_probability = deadline.probability(soonest_share) if deadline else None
        verdicts = judge_deadline(deadline, self.on_time_probability)
        alerts = twin.apply(verdicts)
        for verdict in verdicts:
            if isinstance(verdict, Raise):
                twin.notices.reword(verdict.kind, verdict.finding.message)
        return alerts

    def _drop_outdated_allocation(self, twin: BatchTwin, now: datetime) -> None:
        allocated = self.allocated
        if allocated and (
            allocated.advice.proposal.expires_at <= now or allocated.basis != self.allocation_basis(twin)
        ):
            self.drop_allocation()

    def drop_allocation(self) -> None:
        if self.allocated:
            self.offered.pop(self.allocated.advice.proposal.id, None)
            self.allocated = None
            self.advisor.replan()

    def _offer(self, advice: Advice) -> list[Advice]:
        proposal = advice.proposal
        self.offered = {key: expires_at for key, expires_at in self.offered.items() if expires_at > proposal.time}
        self.offered[proposal.id] = proposal.expires_at
        return [advice]

    def on_tick(self, twin: BatchTwin, now: datetime) -> list[Setpoint] | list[AlertRecord]:
        """Follow the recipe by the clock, and return the command that is due, or the alert that commands have ended."""
        self.follow_recipe(twin, twin.hours_at(now))
        self._drop_outdated_allocation(twin, now)
        if self.approval and now >= self.approval.until:
            self._transition(Trigger.APPROVAL_ENDS)
        if self.guard is None:
            return []
        if out_of_touch := self._out_of_touch(now):
            return self.disengage(twin, out_of_touch)
        if silence := self.plant.await_report(twin, now, armed=self.guard.since):
            return self.disengage(twin, phrase("plant_silent", minutes=silence / timedelta(minutes=1)))
        if now < self.guard.due or (self.commanded and now <= self.commanded.time):
            return []
        return self._command(twin, self.guard, now)

    def follow_recipe(self, twin: BatchTwin, now_h: float, obs: BatchObservation | None = None) -> None:
        """Take the recipe's steps that time, or the gravity in `obs`, has brought due."""
        recipe = twin.started.recipe
        if recipe is None or not recipe.steps:
            return
        if obs and len(self.recipe_progress.began_h) == 1 and obs.stage == "soaking":
            self.recipe_progress.restart_first_step(obs.hours)
        if obs and not twin.alerts.readings_invalid:
            self._take_back_contradicted(recipe, obs)
        if obs and obs.is_sample_doubted:  # The next sample decides.
            obs = None
        step = self.recipe_progress.step(recipe)
        attenuation_percent, is_stable = 0.0, False
        if obs and obs.gravity and obs.gravity.has_started and not twin.alerts.readings_invalid:
            attenuation_percent, is_stable = obs.gravity.attenuation_percent, evidence.is_stable(obs, step)
        if self.crash and not self.crash.still_holds(twin):
            self.withdraw_crash()
        may_crash = self.crash is not None and self.crash.may_begin(twin, obs, step)
        hours = obs.hours if obs else now_h
        steps, count_before = self.recipe_progress, len(self.recipe_progress.began_h)
        if not steps.advance(recipe, hours, attenuation_percent, is_stable, may_crash, now_h):
            return
        self.advisor.replan()
        for index in range(count_before, len(steps.began_h)):
            needed_gravity = recipe.steps[index - 1].needs_gravity and not steps.timed_out
            was_approved_ahead = recipe.steps[index].kind == "crash" and not (self.crash and self.crash.was_due)
            if (needed_gravity or was_approved_ahead) and (gravity_h := twin.history.last_h("plato")) is not None:
                steps.evidence_h[index] = min(gravity_h, hours)

    def _take_back_contradicted(self, recipe: Recipe, obs: BatchObservation) -> None:
        """Take back the steps that a mistyped sample, or a float's glitch, has begun.

        A crash that has begun is left alone, since only a person's correction may take that back.
        """
        steps = self.recipe_progress
        for index, evidence_h in sorted(steps.evidence_h.items(), reverse=True):
            if steps.step(recipe).kind == "crash" or not evidence.contradicts(obs, recipe.steps[index - 1], evidence_h):
                return
            self._take_back(recipe, index)
            self.offered = {}
            self.advisor.replan()

    def _take_back(self, recipe: Recipe, index: int) -> None:
        """Return to before a step. An approved plan must then keep to the earlier step's limits."""
        self.recipe_progress.take_back(index)
        self.approved_limits_c = recipe.limits_c(self.recipe_progress.step(recipe))

    def disengage(self, twin: BatchTwin, cause: Phrase) -> list[AlertRecord]:
        """Stop commanding until a person arms the tank again, and raise `control_fault`."""
        self._transition(Trigger.FAULT)
        self.mode_time = twin.time_at(twin.now_h) - timedelta(seconds=1)  # so that no old arming can be replayed
        return twin.apply([Raise("control_fault", Finding("critical", phrase("control_stopped", cause=cause)))])

    def _transition(self, trigger: Trigger, guard: Guard | None = None, approval: Approval | None = None) -> None:
        state = next_state(self.state, trigger)
        assert state is not None and state.commands == (guard is not None)
        self.state, self.guard, self.approval = state, guard, approval
        if not state.commands:
            self.plant.stop_awaiting()

    def _engage(self, twin: BatchTwin, time: datetime, units: Units) -> Guard:
        """Return a guard that starts from the setpoint in force, or raise the reason why the tank cannot be taken."""
        recipe = self._recipe(twin)
        if recipe.jacket == "none":
            raise InputError("this recipe's vessel has no jacket to command")
        in_force_c = self.plant.setpoint_to_take_over_c(twin, time)
        low_c, high_c = self.recipe_progress.outer_limits_c(recipe)
        if not low_c <= in_force_c <= high_c:
            limits = f"{units.temp(low_c)} to {units.temp(high_c)}"
            raise InputError(f"the setpoint in force, {units.temp(in_force_c)}, lies outside the limits of {limits}")
        now, last = max(time, twin.time_at(twin.now_h)), self.commanded
        if last and last.expires_at > now and abs(last.setpoint_c - in_force_c) <= READ_BACK_C:
            return Guard(last.setpoint_c, now)  # the plant is still at our last command, and has only rounded it
        return Guard(in_force_c, now)

    def _command(self, twin: BatchTwin, guard: Guard, now: datetime) -> list[Setpoint] | list[AlertRecord]:
        recipe = self._recipe(twin)
        step = self.recipe_progress.step(recipe)
        low_c, high_c = self.approved_limits_c if self.approval else recipe.limits_c(step)
        if self.state is State.AUTOMATIC and step.kind != "crash" and twin.alerts.any_active("stuck", "sluggish"):
            low_c = min(max(low_c, guard.setpoint_c), high_c)  # A stall is cooled only to its step's upper limit.
        wanted = self._wanted_c(twin, guard, now)
        wanted_c = None if isinstance(wanted, Phrase) else wanted
        try:
            setpoint_c = guard.command(now, wanted_c, (low_c, high_c), self.recipe_progress.ramp_c_per_h(recipe))
        except HeldTooLong:
            cause = wanted if isinstance(wanted, Phrase) else phrase("no_plan")
            return self.disengage(twin, phrase("held_too_long", cause=cause, setpoint_c=guard.setpoint_c))
        self.commanded = Setpoint(
            **twin.header(twin.hours_at(now), "setpoint") | {"time": now},
            setpoint_c=setpoint_c,
            sequence=round(1000 * now.timestamp()),
            expires_at=min(now + LEASE, self.approval.until) if self.approval else now + LEASE,
        )
        return [self.commanded]

    def _wanted_c(self, twin: BatchTwin, guard: Guard, now: datetime) -> float | Phrase:
        """Return the target temperature, or the reason why there is none when the readings or the plan are unusable."""
        gravity_is_stale = twin.history.is_sensed("plato") and not twin.is_fresh("plato")
        if twin.alerts.readings_invalid or not twin.is_fresh("temp_c") or (gravity_is_stale and not self.approval):
            return phrase("readings_unusable")
        if self.plant.awaited_since or not twin.is_fresh("setpoint_c"):
            return phrase("no_read_back")
        hours, proposal = twin.hours_at(now) + LOOK_AHEAD_H, self.advisor.proposal
        if self.approval:
            return setpoint_at(self.approval.plan, hours)
        recipe, steps = self._recipe(twin), self.recipe_progress
        has_own_crash = steps.step(recipe).kind == "crash" or steps.crash_waiting or self.crash is not None
        if not has_own_crash and is_crash_logged_since(twin, guard.since):
            return phrase("said_crashing")
        if proposal is None or proposal.status == "failed" or proposal.expires_at <= now:
            wanted = wanted_without_plan_c(twin, recipe, steps, hours, guard.setpoint_c)
        else:
            wanted = proposal.at(hours)
        # Looking ahead at each new allocation would draw more than the tank's share.
        if self.allocated and not isinstance(wanted, Phrase):
            return self.allocated.advice.proposal.at(twin.hours_at(now))
        return wanted

    def _out_of_touch(self, time: datetime) -> Phrase | None:
        """Find a long gap in both commands and reports. After one, nobody knows what the tank has been through."""
        if self.guard is None or self.read_back is None:
            return None
        silence = time - max(self.guard.last_sent, self.read_back[0])
        return phrase("out_of_touch", hours=silence / timedelta(hours=1)) if silence > LONGEST_HOLD else None

    def _recipe(self, twin: BatchTwin) -> Recipe:
        """Return the recipe whose limits commands keep to: the batch's, or the one that its advice assumed."""
        recipe = twin.started.recipe or self.advisor.recipe
        if recipe is None:
            raise InputError("there are no limits to keep within: give a recipe, or wait for the first proposal")
        return recipe
