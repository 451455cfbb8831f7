"""The docs' commands, run in each page's order against a real service."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from fermtwin.twin import BatchStarted, Reading, Recipe
from helpers import wait_for
from logins import Operator
from manual import PAGES, commands, pages_in, save_files
from spectra import drawn, scanned, write

# These wait for a person, run for ever, take many minutes, replace the cellar, or need a history or a plant.
LEFT_OUT = {"serve", "watch", "lookout", "user", "restore", "train", "tune", "--kafka", "draft", "plant"}


def save_spectra():
    amounts = drawn(16)
    write(Path("beers.csv"), values := scanned(amounts), abv=amounts["alcohol"])
    for name, part in {"today": values, "first": values[:4], "second": values[:4] + 0.01}.items():
        write(Path(f"{name}.csv"), part)
    write(Path("scan.csv"), np.mean(values, axis=0, keepdims=True))


@pytest.mark.parametrize("manual", ["today's", "the release's"])
def test_every_pages_commands_work(manual, request, site, fermtwin, monkeypatch, tmp_path):
    pages = PAGES if manual == "today's" else pages_in(request.getfixturevalue("release"))
    operator, ran = Operator(site, site.serve().ready()), 0
    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)
    for page in pages:
        (folder := tmp_path / "pages" / page.stem).mkdir(parents=True)
        monkeypatch.chdir(folder)
        save_files(page)
        save_spectra()
        now, tank_id = datetime.now(UTC), f"FV1-{page.stem}"
        own = {day: f"{now - timedelta(days=ago):%F}" for day, ago in (("2026-04-30", 2), ("2026-05-01", 1))}
        own["2026-05-08"] = own["2026-05-01"]
        own["2026-05-20"] = f"{now + timedelta(days=12):%F}"
        own |= {"FV1": tank_id, "2041": f"2041-{page.stem}"}
        if page.stem in ("alerts", "nir", "notices", "page"):  # which speak of a tank that is running, and too warm
            hot = [Reading(tank_id=tank_id, time=now - timedelta(hours=ago), plato=9, temp_c=38) for ago in (6, 1)]
            site.write([BatchStarted(tank_id=tank_id, time=now - timedelta(days=1), batch_id="B", og_plato=12), *hot])
            wait_for(lambda: "Too warm" in operator.get(f"/tank?id={tank_id}"))  # noqa: B023
        if page.stem == "tasks":  # which speaks of a batch that has some
            tasks = [{"action": action, "day": 1} for action in ("dry_hop", "test_diacetyl")]
            recipe = Recipe(temp_c=20, min_c=17, max_c=23, tasks=tasks)
            site.write([BatchStarted(tank_id=tank_id, time=now - timedelta(days=3), batch_id="T", recipe=recipe)])
            wait_for(lambda: "Log it" in operator.get(f"/tank?id={tank_id}"))  # noqa: B023
        if page.stem == "archive":  # which speaks of a batch by its name
            assert fermtwin("batch", "start", tank_id, "2401").returncode == 0
        for words in (words for words in commands(page) if not LEFT_OUT & set(words)):
            for theirs, ours in own.items():
                words = [word.replace(theirs, ours) for word in words]
            if words[:2] == ["batch", "mode"]:
                site.write([Reading(tank_id=tank_id, time=datetime.now(UTC), setpoint_c=19)])
            result, ran = fermtwin(*words), ran + 1
            errors = [line for line in result.stderr.splitlines() if not line.endswith(" %")]  # That is progress.
            assert (result.returncode, errors) == (0, []), f"{page.name}: {words}"
    assert ran > 35
