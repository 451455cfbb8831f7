"""Recognising columns by the words of their headers, and refusing those that only look like a measurement."""

from datetime import UTC, datetime

import pytest

from fermtwin.twin.errors import InputError
from fermtwin.twin.logs.headers import recognise


@pytest.mark.parametrize(
    ("field", "unit", "headers"),
    [
        ("plato", None, "Gravity (corrected);mean_gravity;corr-gravity;Densité du moût;Densidad corregida;Densità"),
        ("plato", "sg", "RedSG;sensor.tilt_black_specific_gravity;Density at 20 °C (g/cm³);Masse volumique (g/L)"),
        ("plato", "plato", "Ea (app. extract) [% w/w];Scheinbarer Extrakt (°P);Must Brix;Grados Brix;Zucker (°Bx)"),
        ("plato", "points", "Mostgewicht in Grad Oechsle;°Oe"),
        ("sugar_g_l", "gl", "Total Sugar(g/L);Restzucker [g/l];Sucres réducteurs (g/L);Zuccheri residui g/l"),
        ("temp_c", None, "Must Temp;Biertemperatur;Température de la cuve;Temperatura del mosto;fields.temp;Tª"),
        ("temp_c", "f", "Avg. beer temperature (°F);T (°F)"),
        ("setpoint_c", "c", "Solltemperatur °C;Température de consigne (°C);Beer temp setpoint (C)"),
        ("time", None, "log_time;Date de prélèvement;Fecha y hora;Data e ora;Datum/Uhrzeit;last_changed"),
        ("style", None, "Variety;Grape variety;Rebsorte;Cépage;Variedad;Vitigno"),
        ("batch_id", None, "Lot Code;N° de lot;Sud-Nr.;Lote"),
    ],
)
def test_a_header_is_known_by_its_words(field, unit, headers):
    for header in headers.split(";"):
        meaning = recognise(header)
        assert meaning and (meaning.field, meaning.unit) == (field, unit), header


def test_a_header_that_only_looks_like_a_measurement_is_not_one():
    gravities = (
        "Original Gravity (SG);Final Gravity;Target SG;Predicted gravity;Est. FG;gravityVelocity;SG/day;°P per day;"
        "Gravity change;∆SG;dSG;Brix drop;Gravity 24h;Real extract;Cell density;Harvest Brix;Sugar added (g/L);"
        "Stammwürze (°P);Endvergärung Extrakt;Densité finale;Densidad objetivo;Densità iniziale;Gravity (%/h)"
    )
    temperatures = (
        "Room Temp;fridgeTemp;Glycol temp (°C);Jacket Temperature;Temp (ambient);Beer temp setpoint;Max temp;Cap Temp;"
        "Sample temp;ext_temp;Raumtemperatur;Temperatur Soll;Température ambiante;Temperatura camisa;Temp. cantina"
    )
    for header in f"{gravities};{temperatures}".split(";"):
        meaning = recognise(header)
        assert not meaning or meaning.field not in ("plato", "sugar_g_l", "temp_c"), header


def test_a_corrected_gravity_and_the_beers_temperature_are_preferred(read):
    log = read("Date,Gravity (raw),Gravity (corrected),Probe 2 temp,Temp of beer", "2024-05-21,13,12,25,18")
    [reading] = log.batches[0].readings
    assert (reading.plato, reading.temp_c) == (12, 18) and not log.rejected


def test_two_gravities_that_are_equally_likely_are_named(read):
    lines = "Date,FV1 Brix,FV2 Brix", "2024-05-21,22,24"
    with pytest.raises(InputError, match=r"'FV1 Brix' and 'FV2 Brix' could each hold plato: .* --column plato="):
        read(*lines)
    assert read(*lines, columns={"plato": "FV2 Brix"}).batches[0].readings[0].plato == 24


def test_two_temperatures_that_are_equally_likely_are_named_and_left_out(read):
    log = read("Date,Plato,Temp 1,Temp 2", "2024-05-21,12,18,4")
    assert log.batches[0].readings[0].temp_c is None
    assert "'Temp 1' and 'Temp 2'" in log.rejected[0].reason and "--column temp_c=" in log.rejected[0].reason


@pytest.mark.parametrize(
    "lines",
    [
        ("Datum;Tag;Restextrakt °P", "21. März 2024 um 14:30;3;12,5"),
        ("Día;Hora;Grados Brix", "21 de marzo de 2024;14:30;12,5"),
        ("Date,Time,Last updated,Plato", "2024-03-21,14:30,2024-06-01T08:00Z,12.5"),
        ("Datum;Extrakt [GG%]", "Do., 21.03.2024 14:30;12,5"),
        (",Plato", "2024-03-21 14:30,12.5", "2024-03-22 14:30,9.5"),
        ("time,plato", "1711031400000000000,12.5"),
    ],
)
def test_the_time_of_the_reading_is_found(read, lines):
    first = read(*lines).batches[0].readings[0]
    assert (first.time, first.plato) == (datetime(2024, 3, 21, 14, 30, tzinfo=UTC), 12.5)


def test_brewpi_has_no_header(read):
    rows = [
        "May 21 2024 10:00:00;18.7;18.5;null;12.4;11.0;null;4;21.2",
        "May 21 2024 10:02:00;18.6;18.5;null;12;11;null;4;21",
    ]
    assert [(one.temp_c, one.setpoint_c) for one in read(*rows).batches[0].readings] == [(18.7, 18.5), (18.6, 18.5)]


def test_other_columns_with_no_header_are_chosen_by_number(read):
    rows = "2024-05-21 10:00,19.5,12.5", "2024-05-22 10:00,19.0,9.5"
    with pytest.raises(InputError, match="no gravity column among Column 1, Column 2, Column 3"):
        read(*rows)
    assert [one.plato for one in read(*rows, columns={"plato": "Column 3"}).batches[0].readings] == [12.5, 9.5]


def test_a_controllers_log_needs_no_gravity(read):
    log = read("log_time,beer_temp,fridge_temp,state,associated_beer_id", "2024/05/21 10:00:00Z,18.1,9,4,7")
    assert log.batches[0].readings[0].temp_c == 18.1
