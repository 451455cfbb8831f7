"""1,000 tanks stepped together, beside the same network over each tank's 12 h window: python benchmarks/stepping.py"""

import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from fermtwin.twin.forecast.features import Context
from fermtwin.twin.forecast.model import ForecastRequest, shipped_model

TANKS, WINDOW = 1_000, 24


def main():
    threadpool_limits(1)
    model, rng = shipped_model(), np.random.default_rng(0)
    windows = [ForecastRequest(rng.normal((8, 20, 4.5, 20), 0.1, (WINDOW, 4)), Context()) for _ in range(TANKS)]
    before = model.run([window._replace(grid=window.grid[:-1]) for window in windows])
    steps = [one._replace(state=done.state, start=WINDOW - 1) for one, done in zip(windows, before, strict=True)]
    np.testing.assert_allclose(model.run(steps)[7].plato, model.run(windows[7:8])[0].plato)

    together_s = min(timeit.repeat(lambda: model.run(steps), number=1, repeat=5))
    in_turn_s = min(timeit.repeat(lambda: [model.run([window]) for window in windows], number=1, repeat=3))
    print(f"{sum(weight.size for weight in model.weights.values()):,} weights")
    print(f"Together: {together_s:.3f} s. In turn: {in_turn_s:.2f} s, or {in_turn_s / together_s:.1f} times as long")


if __name__ == "__main__":
    main()
