"""Recipes, scenarios and settings, as people save and type them."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fermtwin.services.settings import load_settings
from fermtwin.simulators import load_scenario
from fermtwin.twin import InputError
from fermtwin.twin.formats.recipe_file import load_recipe

FILE = Path("fermtwin.toml")
READERS = {
    "recipe": (
        '# 19 °C\ntemp_c = 19.5\nmin_c = 17\nmax_c = 23\n[[steps]]\nkind = "hold"\ntemp_c = 19.5 # ale\n',
        lambda: load_recipe(FILE.name),
    ),
    "scenario": ('# Bière\n[[tank]]\nstyle = "lager"\ntemp_c = 11.5\n', lambda: load_scenario(FILE)),
    "settings": ('# °F\ntemp_unit = "f"\nport = 9000\n', load_settings),
}
WAYS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows": lambda text: text.replace("\n", "\r\n\r\n").encode("cp1252"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "from a web page": lambda text: text.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}").encode(),
    "capitals": lambda text: text.upper().encode(),
    "decimal comma": lambda text: text.replace(".5", ",5").encode(),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("reader", READERS)
def test_the_way_it_was_saved_changes_nothing(reader, way):
    text, load = READERS[reader]
    FILE.write_bytes(text.encode())
    clean = load()
    FILE.write_bytes(WAYS[way](text))
    assert load() == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kafka_password = “hunter2”", "line 1.*straight quotes"),
        ('port = 1\nrecipes = "C:\\Users\\hunter2"', "line 2.*single quotes"),
        ("My cellar\nport = 1", "line 1.*starts with #"),
        ("port = 1\nPORT = 2", "port is given twice"),
        ("a." * 100_000 + "a = 1", "nested too deeply"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("#" * 1_000_001, "the limit is 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_slip_is_named_and_no_secret_is_shown(text, cause):
    FILE.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_a_fahrenheit_beyond_any_float_is_refused():
    FILE.write_text(f"temp_f = {'9' * 400}\nmin_f = 60\nmax_f = 70")
    with pytest.raises(InputError, match="temp_f"):
        load_recipe(FILE)


def test_tanks_keep_the_case_of_their_names():
    FILE.write_text('[OPCUA]\nURL = "opc.tcp://plc:4840"\n[OPCUA.TANKS]\nFV1 = "ns=2;s=FV1.{tag}"')
    assert list(load_settings().opcua.tanks) == ["FV1"]


def test_two_tanks_cannot_share_a_plcs_nodes():
    FILE.write_text('[opcua]\nurl = "opc.tcp://plc:4840"\ntanks = { FV1 = "s=FV1.{tag}", FV2 = "s=FV1.{tag}" }')
    with pytest.raises(InputError, match="the same nodes"):
        load_settings()


def test_a_misspelt_variable_is_refused_and_a_foreign_one_is_not(monkeypatch):
    monkeypatch.setenv("FERMTWIN_SERVICE_HOST", "10.0.0.1")
    assert load_settings().host == "127.0.0.1"
    monkeypatch.setenv("FERMTWIN_NOTIFIY", "json://127.0.0.1")
    with pytest.raises(InputError, match="did you mean FERMTWIN_NOTIFY"):
        load_settings()


KEYS = "v temp_c temp_f min_f max_ramp_f_per_h steps kind tank recipe count days time_zone notify opcua model kafka"
VALUES = [
    "0",
    "-1",
    "1e400",
    "nan",
    "9" * 400,
    "9" * 5_000,
    "true",
    '""',
    '"\\u0000"',
    '"/"',
    f'"{"x" * 300}"',
    "[]",
    "[1]",
]
VALUES += ["{}", "[{}]", "[[1]]", "{ temp_f = 1 }", "1979-05-27", "07:32:00"]
LINES = st.tuples(st.sampled_from(KEYS.split()), st.sampled_from(VALUES)).map(" = ".join)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(list(READERS)),
    st.booleans(),
    st.lists(LINES | st.sampled_from(["[[steps]]", "[[tank]]"]), max_size=3),
)
def test_any_file_is_read_or_refused(reader, whole, lines):
    text, load = READERS[reader]
    FILE.write_text(text * whole + "\n".join(lines), encoding="utf-8")
    with suppress(InputError):
        assert load() == load()
