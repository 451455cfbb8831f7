"""Drafts of a brand's process, from recipe files and from its ended batches."""

import json
from io import BytesIO

import pytest

from fermtwin.services.archive.figures import summarize
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.processes import recipe_lines
from fermtwin.services.processes.files import draft_from_file
from fermtwin.services.processes.history import draft_from
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Addition, BatchEnded, Sample
from helpers import ALE, TANK, at, lines, started

BEERXML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<RECIPES><RECIPE>
  <NAME>Blå&#32;Pale</NAME><BATCH_SIZE>1000</BATCH_SIZE><OG>1.050</OG><FG>1,010</FG>
  <HOPS>
    <HOP><NAME>Magnum</NAME><AMOUNT>1</AMOUNT><USE>Boil</USE><TIME>60</TIME></HOP>
    <HOP><NAME>Citra</NAME><AMOUNT>4</AMOUNT><USE>Dry Hop</USE><TIME>4320</TIME></HOP>
  </HOPS>
  <YEASTS><YEAST><NAME>American Ale</NAME><PRODUCT_ID>1056</PRODUCT_ID></YEAST></YEASTS>
  <FERMENTATION_STAGES>3</FERMENTATION_STAGES>
  <PRIMARY_AGE>5</PRIMARY_AGE><PRIMARY_TEMP>18</PRIMARY_TEMP>
  <SECONDARY_AGE>4</SECONDARY_AGE><SECONDARY_TEMP>21</SECONDARY_TEMP>
  <TERTIARY_AGE>2</TERTIARY_AGE><TERTIARY_TEMP>1</TERTIARY_TEMP><AGE>30</AGE><AGE_TEMP>12</AGE_TEMP>
</RECIPE></RECIPES>"""
BREWFATHER = {
    "name": "Blå Pale",
    "batchSize": 1000,
    "og": 1.05,
    "fg": 1.01,
    "yeasts": [{"name": "American Ale", "productId": "1056"}],
    "hops": [
        {"name": "Magnum", "amount": 1000, "use": "Boil", "time": 60},
        {"name": "Citra", "amount": 4000, "use": "Dry Hop", "time": 5, "timeUnit": "days", "day": 6},
    ],
    "fermentation": {
        "steps": [
            {"type": "Primary", "stepTemp": 18, "stepTime": 5, "ramp": None},
            {"type": "Secondary", "stepTemp": 21, "stepTime": 4, "pressure": None},
            {"type": "Cold Crash", "stepTemp": 1, "stepTime": 2},
            {"type": "Carbonation", "stepTemp": 20, "stepTime": 14},
        ]
    },
}


def imported(content, brand=None, display=DisplayUnits()):
    data = content.encode("latin-1") if isinstance(content, str) else json.dumps(content).encode()
    return draft_from_file(BytesIO(data), "pale", brand, display)


def worded(draft):
    return list(recipe_lines(draft.recipe, DisplayUnits()))


@pytest.mark.parametrize("content", [BEERXML, BREWFATHER, {"name": "Batch", "recipe": BREWFATHER}])
def test_both_formats_give_the_gravities_yeast_temperatures_and_dry_hops(content):
    draft = imported(content)
    assert draft.brand == "Blå Pale"
    assert worded(draft) == [
        "18.0 °C, within 15.0 °C to 24.0 °C; from 12.4 °P to 2.6 °P; yeast American Ale 1056.",
        "Step 1: Hold, 18.0 °C, for 120 h.",
        "Step 2: Hold, 21.0 °C, for 96 h.",
        "Step 3: Crash, 1.0 °C, for 48 h.",
        "Task 1: Dry hop (Citra, 4 g/L) on day 6.",
        "Task 2: Crash on day 9.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [BEERXML, BEERXML.partition("?>")[2], json.dumps(BREWFATHER, ensure_ascii=False)])
def test_a_file_is_read_in_any_usual_encoding_whatever_it_declares(text, encoding):
    assert draft_from_file(BytesIO(text.encode(encoding)), "pale", None, DisplayUnits()).brand == "Blå Pale"


def test_a_cellar_that_counts_barrels_gets_pounds_a_barrel():
    [hop, _] = imported(BEERXML, display=DisplayUnits(volume_unit="bbl")).recipe.tasks
    assert (hop.amount, hop.amount_unit) == (1.03, "lb_per_bbl")


def test_stages_that_are_not_in_use_are_ignored_and_hops_that_outlast_the_rest_wait_for_the_finish():
    draft = imported(BEERXML.replace("STAGES>3", "STAGES>1").replace("4320", "10080"))
    assert worded(draft)[1:] == [
        "Step 1: Hold, 18.0 °C, for 120 h.",
        "Task 1: Dry hop (Citra, 4 g/L) once it is resting.",
    ]


def test_a_third_stage_that_is_no_crash_is_taken_for_the_bottle():
    draft = imported(BEERXML.replace("TERTIARY_TEMP>1<", "TERTIARY_TEMP>17<"))
    assert [step.temp_c for step in draft.recipe.steps] == [18, 21] and "17.0 °C, is left out" in draft.remarks[0]


def test_a_ramp_and_a_pressure_become_a_step_and_a_task():
    steps = [{"stepTemp": 10, "stepTime": 5}, {"stepTemp": 15, "stepTime": 3, "ramp": 2, "pressure": 12}]
    lager = worded(imported(BREWFATHER | {"fermentation": {"steps": steps}, "hops": []}))
    assert lager[2:] == [
        "Step 2: Ramp, 15.0 °C, for 48 h.",
        "Step 3: Hold, 15.0 °C, for 72 h.",
        "Task 1: Spund on day 5.",
    ]


@pytest.mark.parametrize(
    ("ramp_days", "step"),
    [
        (7, "240 h, by at most 2.9 °C a day"),
        (0.5, "84 h"),  # A ramp is never faster than the usual limit.
        (100, "2472 h, by at most 0.2 °C a day"),
    ],
)
def test_a_ramp_down_to_a_crash_slows_and_lengthens_it(ramp_days, step):
    steps = [{"stepTemp": 20, "stepTime": 9}, {"type": "Cold Crash", "stepTemp": 0, "stepTime": 3, "ramp": ramp_days}]
    lager = worded(imported(BREWFATHER | {"fermentation": {"steps": steps}, "hops": []}))
    assert lager[2:] == [f"Step 2: Crash, 0.0 °C, for {step}.", "Task 1: Crash on day 9."]


def test_a_temperature_that_stands_in_is_pointed_out():
    assert "No temperature was found" in imported({"name": "Bare", "batchSize": 20}).remarks[0]


def test_the_brand_chooses_among_several_recipes():
    both = [BREWFATHER, BREWFATHER | {"name": "Stout", "og": 1.08}]
    assert imported(both, "stout").recipe.og_plato > 19
    with pytest.raises(InputError, match=r"holds 2 recipes.*Blå Pale, Stout"):
        imported(both)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "neither BeerXML nor"),
        (BEERXML[:300], "cannot be read as XML"),
        ('<!DOCTYPE RECIPES [<!ENTITY a "aa">]><RECIPES>&a;</RECIPES>', "DOCTYPE"),
        ("<HOPS/>", "no BeerXML recipe"),
        (BEERXML + " " * 1_000_000, "larger than 1 MB"),
        (BEERXML.replace("1.050", "12.4"), "12.4, is not a specific gravity"),
        (BEERXML.replace(">18<", ">warm<"), "PRIMARY_TEMP: 'warm' is not a number"),
        (BEERXML.replace(">18<", ">64<").replace(">21<", ">68<"), "must lie between"),
        ("[" * 100_000, "cannot be read as JSON"),
        ({"beerjson": {}}, "no Brewfather recipe"),
        (BREWFATHER | {"fg": float("nan")}, "fg: nan is not a number"),
        (BREWFATHER | {"fg": 1.06}, "not below its original"),
        (BREWFATHER | {"fermentation": {"steps": [{"stepTemp": 19, "stepTime": 1}] * 21}}, "21 fermentation stages"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_reason(content, reason):
    with pytest.raises(InputError, match=f"cannot import pale: .*{reason}"):
        imported(content)


def ended_batch(name, hopped_h, is_fed=False):
    record = BatchRecord.begin(started(batch_id=name, brand="Pale", og_plato=12, yeast_strain="US-05"))
    temp_c = lines((0, 24), (12, 18), (96, 18), (120, 21), (216, 21), (264, 1))
    for hours in range(0, 313, 24):
        record.apply(Sample(tank_id=TANK, time=at(hours), plato=round(ALE(hours), 1), temp_c=temp_c(hours)))
    if is_fed:
        record.apply(Addition(tank_id=TANK, time=at(20), kind="nutrient"))
    for hop in ("Citra", "Mosaic"):
        record.apply(Addition(tank_id=TANK, time=at(hopped_h), kind="dry_hop", name=hop, amount=2, amount_unit="kg"))
    record.apply(BatchEnded(tank_id=TANK, time=at(320)))
    return record


def test_a_draft_from_history_has_what_most_batches_did():
    records = [ended_batch("3", 120), ended_batch("2", 146, is_fed=True), ended_batch("1", 240)]
    assert worded(draft_from([summarize(record) for record in records], records, Units())) == [
        "18.0 °C, within 15.0 °C to 24.0 °C; from 12.0 °P to 2.4 °P; yeast US-05.",
        "Step 1: Hold, 18.0 °C, for 120 h.",
        "Step 2: Rest, 21.0 °C, for 96 h.",
        "Step 3: Crash, 1.0 °C.",
        "Task 1: Dry hop (Citra, 2 kg) on day 6.",
        "Task 2: Dry hop (Mosaic, 2 kg) on day 6.",
        "Task 3: Crash on day 9.",
    ]
