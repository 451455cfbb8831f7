"""Draws when a simulated sensor reads, and the kinds of error that it makes at those times."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from fermtwin.simulators.vectors import chance, log_uniform
from fermtwin.twin.chemistry.units import Array


def schedule(rng: Generator, end_h: float, every_h: float, gaps_per_week: float) -> Array:
    """Return a sensor's reading times, with uneven intervals, lost readings, and outages of up to three days."""
    jitter = log_uniform(rng, 0.005, 0.4)
    intervals_h = every_h * rng.uniform(1 - jitter, 1 + jitter, int(1.1 * end_h / every_h) + 8)
    hours = np.cumsum(intervals_h) - rng.random() * intervals_h[0]
    luck = rng.random(len(hours))
    lost_share = rng.uniform(0, 0.3) if chance(rng, 0.2) else 0
    kept = (hours <= end_h) & (luck > lost_share)
    for start_h in _event_times(rng, end_h, gaps_per_week):
        kept &= (hours < start_h + 1) | (hours > start_h + 1 + log_uniform(rng, 1, 72))
    kept[0] = True
    return hours[kept]


def rounds(rng: Generator, end_h: float) -> Array:
    """Return the times of hand samples: one at the pitch, then one on most mornings. Many cellars skip the weekend."""
    days = np.arange(int(end_h / 24) + 1)
    hours = 24 * days + rng.uniform(14, 26) + rng.normal(0, rng.uniform(0, 2), len(days))
    kept = (rng.random(len(days)) > rng.uniform(0, 0.3)) & (hours <= end_h)
    if chance(rng, 0.6):
        kept &= (days + rng.integers(7)) % 7 < 5
    return np.concatenate([[0.0], hours[kept]])


def wander(rng: Generator, hours: Array, memory_h: float) -> Array:
    """Return noise of unit variance that forgets its past over `memory_h`."""
    step_h = memory_h / 3
    correlation = np.exp(-1 / 3)
    knots = lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal(int(hours[-1] / step_h) + 12)
    )[10:]
    return np.interp(hours, step_h * np.arange(len(knots)), knots)


def bubbles(rng: Generator, hours: Array, release_h: float) -> Array:
    """Return the gas on a float, which gathers and leaves all at once: a sawtooth between 0 and 1."""
    released = rng.random(len(hours)) < np.diff(hours, prepend=0) / release_h
    return -np.expm1(-(hours - np.maximum.accumulate(hours * released)) / release_h)


def holds(rng: Generator, hours: Array, mean_h: float) -> Array:
    """Return noise of unit variance that holds each value for about `mean_h`, and then jumps to another."""
    jumps = np.cumsum(rng.random(len(hours)) < np.diff(hours, prepend=0) / mean_h)
    return np.asarray(rng.standard_normal(jumps[-1] + 1)[jumps])


def spikes(rng: Generator, hours: Array, share: float, size: float) -> Array:
    """Return heavy-tailed errors in a share of the readings, and zero in the rest."""
    return (rng.random(len(hours)) < share) * size * rng.standard_cauchy(len(hours)).clip(-12, 12)


def steps(rng: Generator, hours: Array, per_week: float, size: float) -> Array:
    """Return lasting shifts, as from a knock, or from foam that dries on a float."""
    total = np.zeros(len(hours))
    for at_h in _event_times(rng, hours[-1], per_week):
        total += (hours > at_h) * rng.normal(0, size)
    return total


def episodes(rng: Generator, hours: Array, per_week: float, longest_h: float, sizes: tuple[float, float]) -> Array:
    """Return stretches of rough, mostly high errors, as from a lift-out, a dry hop or a yeast dump."""
    total = np.zeros(len(hours))
    for start_h in _event_times(rng, hours[-1], per_week):
        inside = (hours > start_h) & (hours < start_h + log_uniform(rng, 0.25, longest_h))
        size = log_uniform(rng, *sizes) * (1 if chance(rng, 0.8) else -1)
        total[inside] += size * rng.normal(1, rng.uniform(0.05, 0.5), inside.sum())
    return total


def _event_times(rng: Generator, end_h: float, per_week: float) -> Array:
    """Return the hours of events that come at random, `per_week` on average."""
    return rng.uniform(0, end_h, rng.poisson(per_week * end_h / 168))
