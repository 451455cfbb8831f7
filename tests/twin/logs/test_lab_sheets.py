"""Lab results in a log, and what stands in for a gravity."""

import pytest

from fermtwin.twin import InputError


def test_a_winerys_sheet_gives_gravities_and_samples(read):
    [lot] = read(
        "Date;Sugar (°Bx);RS (g/L);YAN;VDK (ppb)",
        "2024-09-20;22,5;;110;",
        "2024-09-30;-1,2;12,5;;80",
        "2024-10-02;;<0,5;;",
    ).batches
    assert lot.series("plato") == ([0, 240], [22.5, -1.2])
    assert [(one.nitrogen_mg_l, one.sugar_g_l, one.diacetyl_mg_l) for one in lot.samples] == [
        (110, None, None),
        (None, 12.5, 0.08),
        (None, 0.5, None),
    ]


def test_sugar_alone_falls_from_the_musts_gravity_to_a_dry_wines(read):
    [lot] = read("Day,Sugar (g/L)", "0,220", "5,100", "12,1.5").batches
    assert lot.series("plato")[1] == pytest.approx([22.4, 9.7, -1.7], abs=0.2) and len(lot.samples) == 3


def test_a_refractometer_is_corrected_for_alcohol_and_yields_to_a_hydrometer(read):
    """A wort of SG 1.058 that has come down to 1.016 reads about 8 °Bx."""
    [brew] = read("Day,Refractometer (°Bx),Plato", "0,14.3,", "5,8,", "6,8,3.5").batches
    assert brew.series("plato")[1] == pytest.approx([14.3, 4.1, 3.5], abs=0.5)
    with pytest.raises(InputError, match="original gravity"):
        read("Day,Refractometer", "3,8", "5,6.1")


def test_a_refractometer_that_cannot_be_corrected_or_believed_stops_nothing_else(read):
    log = read("Batch,Day,Refractometer", "A,0,14", "A,4,1.012", "A,5,2.2", "A,6,7.5", "B,3,8")
    [brew] = log.batches
    assert brew.series("plato")[0] == [0, 144]
    assert ["hydrometer" in one.reason for one in log.rejected] == [True, True, False]
    assert "B needs its original gravity" in log.rejected[2].reason


def test_a_row_of_units_says_what_its_headers_would(read):
    rows = ["2024-09-20,220,110", "2024-09-30,12,"]
    assert read("Date,Sugar,Nitrogen", ",g/L,mg/L", *rows) == read("Date,Sugar (g/L),Nitrogen (mg/L)", *rows)


def test_a_lab_zero_is_a_result_only_where_other_days_are_left_empty(read):
    def sugars(*cells):
        rows = (f"{day},{22 - 8 * day},{cell}" for day, cell in enumerate(cells))
        return [one.sugar_g_l for one in read("Day,Brix,RS (g/L)", *rows).batches[0].samples]

    assert (sugars("", "", 60, 0), sugars(0, 0, 60, 0), sugars(0, 0, 0, "")) == ([60, 0], [60], [])
