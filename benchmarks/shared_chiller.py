"""Simulated cellars whose batches come and go on one chiller, and the policies that may set their temperatures."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from fermtwin.control import Cellar
from fermtwin.control.cooling.demands import CRASHED_WITHIN_C, LIMIT_MARGIN_C, MAX_BELOW_IN_TAIL_C, TAIL_SHARE
from fermtwin.control.cooling.heat import COURSE_H, HEAT_C_PER_PLATO, Demand, run_thermostats
from fermtwin.control.cooling.horizon import Horizon
from fermtwin.control.cooling.sharing import share_chiller
from fermtwin.control.planning.problem import MAX_BELOW_RECIPE_C
from fermtwin.simulators import Brew, Scenario, draw_batches
from fermtwin.simulators.chiller import KWH_PER_L_C, Chiller, heat_kwh
from fermtwin.simulators.fermenters import Fermenters
from fermtwin.simulators.tank import KELVIN_PER_G_L
from fermtwin.simulators.vectors import log_uniform
from fermtwin.twin import BatchEnded, ChillerSet, CrashApproval, ModeSet, Reading, Recipe, TankBooked, Tick
from fermtwin.twin.estimate.curve import PLANNED_PACE_PER_C

START = datetime(2024, 9, 2, tzinfo=UTC)  # a Monday
STEP_H, SUBSTEPS = 0.5, 2
DRY_G_L, LONGEST_H = 4.0, 35 * 24
REST_H, COLD_H, CRASH_C = 48, 48, 2.0  # A beer rests once it is dry, is crashed, and stays cold.
NIGHT_AT_HALF_PRICE = [0.5] * 6 + [1.0] * 16 + [0.5] * 2
UNLIMITED_KW = 1e6
PEAK_H = 4  # A peak is a mean over this long, since the glycol smooths the opening of single valves.


@dataclass(frozen=True)
class Site:
    """A cellar's batches, each with its tank and the hour of its pitch."""

    batches: list
    tank_ids: list
    pitch_h: np.ndarray
    room_c: float
    tanks_l: float
    prices: list | None = None

    @classmethod
    def of(cls, seed, brews, tank_ids, pitch_h, room_c, prices=None):
        rng, batches = np.random.default_rng(seed), draw_batches(Scenario(seed=seed, tank=brews))
        for index, (batch, at_h) in enumerate(zip(batches, pitch_h, strict=True)):
            walls = {"wall_per_h": log_uniform(rng, 0.002, 0.012), "room_c": room_c + rng.normal(0, 1.5)}
            batches[index] = replace(batch, tank=replace(batch.tank, **walls, room_peak_h=(15 - at_h) % 24))
        tanks_l = sum({tank_id: brew.volume_l for tank_id, brew in zip(tank_ids, brews, strict=True)}.values())
        return cls(batches, tank_ids, np.array(pitch_h, float), room_c, tanks_l, prices)

    def column(self, value):
        return np.array([value(batch) for batch in self.batches], float)


def harvest(seed, tanks=60):
    """Whites and reds of 5 to 30 m³, which come in over a fortnight."""
    rng = np.random.default_rng([seed, 1])
    recipes = {
        "white-wine": Recipe(temp_c=15, min_c=11, max_c=18, jacket="cooling-only"),
        "red-wine": Recipe(temp_c=26, min_c=22, max_c=29, jacket="cooling-only"),
    }
    styles = rng.choice(list(recipes), tanks).tolist()
    brews = [
        Brew(style=style, recipe=recipes[style], jacket="cooling-only", volume_l=round(rng.uniform(5e3, 3e4), -2))
        for style in styles
    ]
    pitch_h = 24 * rng.triangular(0, 7, 14, tanks).astype(int) + rng.integers(8, 18, tanks)
    return Site.of(seed, brews, [f"T{number}" for number in range(tanks)], pitch_h, 21.0)


def brewery(seed, tanks=20, days=91):
    """Six brands in tanks of 20 to 120 hL. Each tank is filled on a working day, every third or fourth week."""
    rng = np.random.default_rng([seed, 2])
    brands = [("ale", 19), ("ipa", 19), ("ale", 18), ("ipa", 20), ("lager", 12), ("lager", 11)]
    brews, tank_ids, pitch_h = [], [], []
    for number in range(tanks):
        volume_l, day = float(rng.choice([2e3, 4e3, 6e3, 12e3])), 7 * rng.integers(3) + rng.integers(5)
        while day < days - 14:
            style, temp_c = brands[brand := rng.integers(len(brands))]
            steps = [{"kind": "hold", "temp_c": temp_c, "hours": 24}, {"kind": "crash", "temp_c": CRASH_C}]
            limits = {"min_c": temp_c - 3, "max_c": temp_c + 3, "max_ramp_c_per_h": 1.0}
            recipe = Recipe(temp_c=temp_c, **limits, jacket="cooling-only", steps=steps)
            brews.append(
                Brew(brand=f"Brand {brand}", style=style, recipe=recipe, jacket="cooling-only", volume_l=volume_l)
            )
            tank_ids.append(f"FV{number}")
            pitch_h.append(24 * day + 13)
            day += 28 if style == "lager" else 21
    return Site.of(seed, brews, tank_ids, pitch_h, 19.0, NIGHT_AT_HALF_PRICE)


class Plant:
    """A site's true state. People approve a beer's crash in working hours, once it has been dry for two days."""

    def __init__(self, site, capacity_kw):
        self.site, self.hours, self.chiller = site, 0.0, Chiller(capacity_kw, site.tanks_l)
        plants = np.array([batch.plant_name for batch in site.batches])
        self._columns = [np.flatnonzero(plants == name) for name in sorted(set(plants))]
        self._groups = [Fermenters([site.batches[index] for index in columns]) for columns in self._columns]
        self.volume_l, self.target_c = site.column(lambda one: one.volume_l), site.column(lambda one: one.recipe.temp_c)
        self.min_c, self.max_c = site.column(lambda one: one.recipe.min_c), site.column(lambda one: one.recipe.max_c)
        self.ramp_c_per_h = site.column(lambda one: one.recipe.max_ramp_c_per_h)
        self.is_beer = site.column(lambda one: len(one.recipe.steps)) > 0
        self.setpoint_c, self.start_g_l = self.target_c.copy(), self.of(lambda group: group.sugar)
        self.dry_h, self.crash_h, self.ready_h = np.full((3, len(plants)), np.inf)
        self.degree_hours, self.loads_kw = 0.0, []
        same_tank = np.array(site.tank_ids)[:, None] == np.array(site.tank_ids)
        refilled_h = np.where(same_tank & (site.pitch_h > site.pitch_h[:, None]), site.pitch_h, np.inf).min(axis=1)
        self.latest_h = np.minimum(site.pitch_h + LONGEST_H, refilled_h - 4)

    def of(self, value):
        values = np.empty(len(self.site.batches))
        for columns, group in zip(self._columns, self._groups, strict=True):
            values[columns] = value(group)
        return values

    @property
    def now(self):
        return START + timedelta(hours=self.hours)

    @property
    def end_h(self):
        return np.minimum(self.ready_h + COLD_H * self.is_beer, self.latest_h)

    @property
    def is_running(self):
        return (self.site.pitch_h <= self.hours) & (self.hours < self.end_h)

    @property
    def is_crashing(self):
        return self.crash_h <= self.hours

    @property
    def recipe_c(self):
        return np.where(self.is_crashing, CRASH_C, self.target_c)

    @property
    def fallen_share(self):
        return 1 - self.of(lambda group: group.sugar) / self.start_g_l

    def step(self, wanted_c):
        """Every policy is held to the same limits and ramp."""
        is_running, hours, reach_c = self.is_running, STEP_H / SUBSTEPS, self.ramp_c_per_h * STEP_H
        wanted_c = np.clip(wanted_c, np.where(self.is_crashing, CRASH_C, self.min_c), self.max_c)
        self.setpoint_c += is_running * np.clip(wanted_c - self.setpoint_c, -reach_c, reach_c)
        for _ in range(SUBSTEPS):
            for columns, group in zip(self._columns, self._groups, strict=True):
                group.step(np.where(is_running[columns], hours, 1e-9), self.setpoint_c[columns], self.chiller.glycol_c)
            self.chiller.step(heat_kwh(self.of(lambda group: group.cooled_c) * is_running, self.volume_l), hours)
            self.loads_kw.append(self.chiller.load_kw)
        self.hours += STEP_H
        temp_c, is_dry = self.of(lambda group: group.temp_c), self.of(lambda group: group.sugar) < DRY_G_L
        self.degree_hours += STEP_H * float(np.maximum(temp_c - self.max_c, 0) @ is_running)
        self.dry_h = np.where(is_running & is_dry, np.minimum(self.dry_h, self.hours), self.dry_h)
        if self.now.weekday() < 5 and 8 <= self.now.hour < 17:
            is_due = is_running & self.is_beer & (self.hours >= self.dry_h + REST_H)
            self.crash_h = np.where(is_due, np.minimum(self.crash_h, self.hours), self.crash_h)
        is_ready = is_running & np.where(self.is_beer, self.is_crashing & (temp_c < CRASH_C + 2), is_dry)
        self.ready_h = np.where(is_ready, np.minimum(self.ready_h, self.hours), self.ready_h)

    def run(self, policy):
        while self.hours < self.end_h.max():
            self.step(policy(self))
        return self

    def figures(self):
        hourly_kw = np.array(
            [part.mean() for part in np.split(np.array(self.loads_kw), range(4, len(self.loads_kw), 4))]
        )
        return {
            "degree-hours": self.degree_hours,
            "tank hours": float((self.end_h - self.site.pitch_h).mean()),
            "not dry": int(np.isinf(self.dry_h).sum()),
            "peak kW": np.convolve(hourly_kw, np.ones(PEAK_H) / PEAK_H).max(),
            "cost": hourly_kw @ np.resize(self.site.prices or [1.0], len(hourly_kw)),
        }


def thermostats(colder_by_c=0.0):
    return lambda plant: plant.recipe_c - colder_by_c


def holding_back(plant):
    """While the chiller is at its limit, lots in their first third run 3 °C colder, and the others may warm."""
    if max(plant.loads_kw[-48:], default=0) < 0.9 * plant.chiller.capacity_kw:
        return plant.recipe_c
    return np.where(plant.fallen_share < 1 / 3, plant.target_c - 3, plant.max_c - 2)


def timetable(plant):
    """One tank is crashed at a time, and the others are 1 °C colder by night and warmer by day."""
    is_night = plant.site.prices[plant.now.hour] < max(plant.site.prices)
    wanted_c = plant.recipe_c + np.where(is_night, -1, 1)
    waiting = np.flatnonzero(plant.is_crashing & plant.is_running & np.isinf(plant.ready_h))
    later = waiting[np.argsort(plant.crash_h[waiting], kind="stable")][1:]
    wanted_c[later] = plant.setpoint_c[later]
    wanted_c[np.isfinite(plant.ready_h) & ~is_night] = CRASH_C + 1
    return wanted_c


class Informed:
    """The twin's own optimiser, told each tank's true state, walls and course, and when every batch will come."""

    def __init__(self, site):
        self.plan, self.planned_h = None, -np.inf
        record, known = [], Plant(site, UNLIMITED_KW)

        def recording(plant):
            record.append((plant.is_running, plant.fallen_share, plant.of(lambda group: group.temp_c)))
            return plant.recipe_c

        known.run(recording)
        is_running, share, temp_c = map(np.array, zip(*record, strict=True))
        self.thermal_h = STEP_H * np.cumsum(is_running * np.exp(PLANNED_PACE_PER_C * (temp_c - known.target_c)), axis=0)
        self.share = np.maximum.accumulate(share, axis=0)

    def __call__(self, plant):
        is_running = plant.is_running
        if is_running.any() and (plant.hours >= self.planned_h + 2 or (plant.crash_h == plant.hours).any()):
            self.plan, self.planned_h = self._plan(plant), plant.hours
        wanted_c = plant.recipe_c
        for index, (hours, temp_c) in (self.plan or {}).items():
            wanted_c[index] = np.interp(plant.hours + STEP_H, hours, temp_c)
        return wanted_c

    def _plan(self, plant):
        site, horizon = plant.site, Horizon.starting(plant.now)
        chiller = chiller_set(site, plant.chiller.capacity_kw)
        tanks = np.flatnonzero((site.pitch_h < plant.hours + 72) & (plant.hours < plant.end_h)).tolist()
        shares, temps_c = plant.fallen_share, plant.of(lambda group: group.temp_c)
        stack = Demand.stack([self._demand(plant, index, shares[index], temps_c[index], horizon) for index in tanks])
        own = run_thermostats(stack, stack.wanted_c, horizon.edges_h, site.room_c)
        roles = np.where(plant.is_running[tanks], "commanded", "load").tolist()
        own_kw = own.load_kw(stack, horizon.steps_h).sum(axis=0)
        moved = share_chiller(chiller, horizon, stack, own, roles, own_kw).temps_c
        return {tanks[row]: (plant.hours + horizon.edges_h[: len(temp_c)], temp_c) for row, temp_c in moved.items()}

    def _demand(self, plant, index, share, temp_c, horizon):
        tank, thermal_h, course = plant.site.batches[index].tank, self.thermal_h[:, index], self.share[:, index]
        ahead = np.interp(np.interp(share, course, thermal_h) + COURSE_H, thermal_h, course)
        is_tail = np.interp(horizon.edges_h, COURSE_H, ahead) > 1 - TAIL_SHARE
        setpoint_c, target_c, reach_c = plant.setpoint_c[index], plant.recipe_c[index], plant.ramp_c_per_h[index]
        wanted_c = setpoint_c + np.clip(target_c - setpoint_c, -reach_c * horizon.edges_h, reach_c * horizon.edges_h)
        low_c = np.maximum(
            target_c - np.where(is_tail, MAX_BELOW_IN_TAIL_C, MAX_BELOW_RECIPE_C), plant.min_c[index] + LIMIT_MARGIN_C
        )
        is_crashing = np.full(len(wanted_c), plant.is_crashing[index])
        return Demand(
            kwh_per_c=KWH_PER_L_C * plant.volume_l[index],
            temp_c=temp_c - np.clip(temp_c - setpoint_c, -tank.deadband_c, tank.deadband_c),
            begins_h=max(plant.site.pitch_h[index] - plant.hours, 0),
            fall_plato=(ahead - ahead[0]) * plant.start_g_l[index] * KELVIN_PER_G_L / HEAT_C_PER_PLATO,
            course_c=plant.target_c[index],
            pace_spread=0.0,
            wall_per_h=tank.wall_per_h,
            cooling_c_per_h=min(tank.chiller_c_per_h, tank.jacket_per_h * (temp_c + 3)),
            warming_c_per_h=0.0,
            ramp_c_per_h=reach_c,
            wanted_c=wanted_c,
            low_c=np.where(is_crashing, CRASH_C, low_c),
            high_c=np.where(is_crashing, CRASH_C + CRASHED_WITHIN_C, plant.max_c[index] - LIMIT_MARGIN_C),
            is_crashing=is_crashing,
            priority=1.0,
        )


def chiller_set(site, capacity_kw):
    tanks = list(dict.fromkeys(site.tank_ids))
    return ChillerSet(
        time=START, chiller_id="Glycol", capacity_kw=capacity_kw, tanks=tanks, prices=site.prices, room_c=site.room_c
    )


class Twin:
    """The whole twin in `automatic`, which sees only noisy readings. A tank that it gives up is armed again."""

    def __init__(self, site, capacity_kw, mode="automatic", is_booked=False):
        self.cellar, self.outputs, self.plans, self._mode = Cellar(), [], [], mode
        self.cellar.process([Tick(time=START), chiller_set(site, capacity_kw)])
        for batch, tank_id, pitch_h in zip(site.batches, site.tank_ids, site.pitch_h, strict=True) if is_booked else ():
            started = batch.started(START)
            brew = {
                "volume_l": batch.volume_l,
                "og_plato": started.og_plato,
                "style": started.style,
                "recipe": batch.recipe,
            }
            needed_at = START + timedelta(hours=pitch_h)
            self.cellar.process(
                [TankBooked(tank_id=tank_id, time=START, booking_id=batch.name, needed_at=needed_at, brew=brew)]
            )
        self._rng, count = np.random.default_rng(0), len(site.batches)
        self._bias_plato, self._bias_c = self._rng.normal(0, [[0.2], [0.2]], (2, count))
        self._was_running, self._unarmed = np.zeros(count, bool), set()

    def __call__(self, plant):
        site, now, is_running, events = plant.site, plant.now, plant.is_running, []
        self._bias_plato += self._rng.normal(0, 0.005, len(is_running))
        plato = plant.of(lambda group: group.truth()["plato"]) + self._rng.normal(self._bias_plato, 0.05)
        temp_c = plant.of(lambda group: group.temp_c) + self._rng.normal(self._bias_c, 0.05)
        columns = {site.tank_ids[index]: index for index in np.flatnonzero(is_running).tolist()}
        for index in np.flatnonzero(self._was_running & ~is_running).tolist():
            events.append(BatchEnded(tank_id=site.tank_ids[index], time=now))
        for tank_id, index in columns.items():
            if not self._was_running[index]:
                events.append(site.batches[index].started(now).model_copy(update={"tank_id": tank_id}))
                self._unarmed.add(tank_id)
            values = {"plato": plato[index], "temp_c": temp_c[index], "setpoint_c": plant.setpoint_c[index]}
            events.append(Reading(tank_id=tank_id, time=now, **{name: round(one, 2) for name, one in values.items()}))
            if tank_id in self._unarmed:
                events.append(ModeSet(tank_id=tank_id, time=now, mode=self._mode))
            if plant.crash_h[index] == plant.hours:
                events.append(CrashApproval(tank_id=tank_id, time=now, waive_diacetyl=True))
        self._was_running, self._unarmed = is_running, set()
        wanted_c = plant.setpoint_c.copy() if self._mode == "automatic" else plant.recipe_c
        for output in self.cellar.process([*events, Tick(time=now)]):
            if output.type == "setpoint":
                wanted_c[columns[output.tank_id]] = output.setpoint_c
            elif output.type == "rejected" or getattr(output, "kind", None) == "control_fault":
                self._unarmed |= {output.tank_id} if getattr(output, "state", "raised") == "raised" else set()
            self.outputs += [output] if output.type != "forecast" else []
        if (plan := self.cellar.chillers.plans.get("Glycol")) and plan.time == now:
            self.plans.append(plan)
        return wanted_c
