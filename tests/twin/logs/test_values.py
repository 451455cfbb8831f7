"""Units, and the cells that are rejected."""

import pytest

from fermtwin.twin import InputError


@pytest.fixture
def column(read):
    """Read one column of a logger that writes each hour, as its values and the reasons for rejections."""

    def read_column(field, header, cells, **options):
        rows = [f"{hour};{cell}" for hour, cell in enumerate(cells.split(";"))]
        log = read(f"hours;{header}", *rows, **options)
        return log.batches[0].series(field)[1], [rejected.reason for rejected in log.rejected]

    return read_column


@pytest.mark.parametrize(
    ("header", "cells", "plato", "rejections"),
    [
        ("Gravity", "1.050;1.020;0.996", [12.4, 5.1, -1.0], 0),
        ("Gravity", "1,05;1,02", [12.4, 5.1], 0),
        ("Density (kg/m³)", "1050;1020", [12.4, 5.1], 0),
        ("Density", "-616.87;12.5;9", [12.5, 9], 1),
        ("Gravity", "12;7;4;2.5;1.1;1.05;1.05;1.05;1.05", [12, 7, 4, 2.5, 1.1, 1.05, 1.05, 1.05, 1.05], 0),
        ("°Bx", "22;0;−1.5", [22, 0, -1.5], 0),
        ("Gravity", "12 °P;1.020 SG", [12, 5.1], 0),
        ("Gravity", "1.050;10.4;1.020;1.020", [12.4, 5.1, 5.1], 1),
        ("Gravity", "12.5;8.0;1.020", [12.5, 8], 1),
        ("SG", "1.050;0;NaN;n/a;1e999;low;#DIV/0!", [12.4], 4),
        ("SG", "1.020;1.195;1.176;1.199", [5.1], 3),
        ("Gravity", "14;115;8", [14, 8], 1),
        ("Brix", "39;36;30", [39, 36, 30], 0),
    ],
)
def test_gravity(column, header, cells, plato, rejections):
    values, reasons = column("plato", header, cells)
    assert values == pytest.approx(plato, abs=0.05)
    assert len(reasons) == rejections


@pytest.mark.parametrize(
    ("header", "cells", "temp_c"),
    [
        ("Temp", "68;59", [20, 15]),
        ("Temp", "50;50;32", [10, 10, 0]),
        ("Temp", "20;85;-127;195;0", [20, 0]),
        ("Temp", "30;31", [30, 31]),
        ("Temp (°F)", "41", [5]),
        ("fluid_temp", "35", [35]),
        ("Temp", "68°F;20 C", [20, 20]),
    ],
)
def test_temperature(column, header, cells, temp_c):
    assert column("temp_c", header, cells)[0] == pytest.approx(temp_c)


@pytest.mark.parametrize(
    ("field", "header", "cells", "option", "unit", "first"),
    [
        ("plato", "Gravity", "1.2;1.1;1.0", "gravity_unit", "plato", 1.2),
        ("plato", "Gravity", "1.3;1.1;1.05", "gravity_unit", "brix", 1.3),
        ("plato", "Plato", "1.052;1.051", "gravity_unit", "sg", 12.9),
        ("plato", "SG", "12.5;9.0", "gravity_unit", "plato", 12.5),
        ("temp_c", "Temp", "41;38", "temp_unit", "f", 5),
        ("temp_c", "Temp (°C)", "68;66", "temp_unit", "f", 20),
        ("temp_c", "Temp", "68;67;20;20", "temp_unit", "f", 20),
    ],
)
def test_a_doubtful_unit_needs_its_option(column, field, header, cells, option, unit, first):
    with pytest.raises(InputError, match="--" + option.replace("_", "-")):
        column(field, header, cells)
    assert column(field, header, cells, **{option: unit})[0][0] == pytest.approx(first, abs=0.05)


def test_gravity_points_do_not_pass_for_plato(column):
    with pytest.raises(InputError, match="cannot tell the unit"):
        column("plato", "Gravity", "55;42;20;12")


def test_a_header_that_fits_its_values_outranks_the_option(column):
    assert column("temp_c", "Temp (°C)", "20", temp_unit="f")[0] == [20]


def test_a_lively_ferment_at_38_degrees_is_in_celsius(read):
    assert read("hours,SG,Temp", "0,1.060,38", "24,1.020,37").batches[0].series("temp_c")[1] == [38, 37]


def test_a_unit_column_holds_for_its_row(read):
    batch = read("hours,Temperature,Temp_Units,Setpoint", "0,41,F,50", "1,5,C,10").batches[0]
    assert (batch.series("temp_c")[1], batch.series("setpoint_c")[1]) == ([5, 5], [10, 10])


def test_an_unused_gravity_column_is_passed_over(read):
    log = read("hours,sg,gravity", "0,0.000,12", "1,0.000,11")
    assert log.batches[0].series("plato")[1] == [12, 11]


def test_an_uncalibrated_hydrometer_gives_no_gravity(read):
    log = read("hours,gravity,temp", "0,0,20", "1,0,20")
    assert log.batches[0].series("plato")[1] == []
    assert "not calibrated" in log.rejected[0].reason


def test_a_bad_cell_is_rejected_and_its_row_kept(read):
    log = read("My log", "hours,plato,temp,pH", "0,12,20,5.2", "", "1,11,200,52")
    assert log.batches[0].series("plato")[1] == [12, 11]
    temp, ph = log.rejected
    assert (temp.source, temp.raw, temp.batch_id) == ("brew.csv line 5", "1,11,200,52", "brew")
    assert temp.time == log.batches[0].readings[1].time
    assert "temp '200'" in temp.reason and "pH '52'" in ph.reason and temp.id != ph.id


def test_a_waking_tilt_loses_its_gravity_too(read):
    log = read("hours,Temp,SG", "0,65,1.046", "0.25,999,1.005", "0.5,65,1.046")
    assert len(log.batches[0].readings) == len(log.rejected) == 2


def test_an_unquoted_decimal_comma_does_not_shift_the_row(read):
    log = read("hours,plato,temp", "0,12.5,20", "1,11,5,20")
    assert len(log.batches[0].readings) == len(log.rejected) == 1


@pytest.mark.parametrize("times", [("2024-05-21", "2024-05-22"), ("2024-05-21 08:00", "2024-05-21 19:00")])
def test_zero_in_a_hand_log_is_not_measured(read, times):
    log = read("Date,Gravity,Temp,pH", f"{times[0]},0.00,20,0", f"{times[1]},-0.4,0.0,3.4")
    assert [(r.plato, r.temp_c, r.ph) for r in log.batches[0].readings] == [(None, 20, None), (-0.4, None, 3.4)]
    assert not log.rejected


@pytest.mark.parametrize("row", ["0;12.5;1,200", "0;12,5;1.200", "0;12,5;1 200,0", "0;12.5;1200.000"])
def test_thousands_follow_the_files_decimal_mark(read, row):
    assert read("hours;plato;co2_ppm", row).batches[0].readings[0].co2_ppm == 1200


def test_pressure_counts_only_with_a_unit(read):
    assert read("hours,plato,pressure", "0,12,3").batches[0].readings[0].pressure_bar is None
    assert read("hours,plato,Pressure (kPa)", "0,12,30").batches[0].readings[0].pressure_bar == 0.3


def test_a_known_name_with_its_unit_may_follow_its_instrument(read):
    rows = [f"2024-05-0{day} 08:00,18.5,{14 - day},3.9" for day in range(1, 5)]
    [batch] = read('created,Temperature[°C],"Float Plato[°P]",Battery[V]', *rows).batches
    assert list(batch.series("plato")[1]) == [13, 12, 11, 10] and set(batch.series("temp_c")[1]) == {18.5}


def test_an_ice_wines_must_is_read_and_a_float_in_air_is_not(column):
    assert column("plato", "Brix", "45.5;44.1;41.2;37.9") == ([45.5, 44.1, 41.2, 37.9], [])
    assert column("plato", "Brix", "12.5;9.1;45.2;5.3")[0] == [12.5, 9.1, 5.3]
