"""The usual ranges of each family of ferment. They are craft practice, drawn wide on purpose."""

from dataclasses import dataclass

from fermtwin.simulators.plants import Pace, PlantName
from fermtwin.twin.profiles.styles import Family

Range = tuple[float, float]


@dataclass(frozen=True)
class Style:
    """The ranges from which one family's batches are drawn."""

    share: float  # of a random cellar
    og_plato: Range
    attenuation: Range
    temp_c: Range
    pace: Pace
    start_ph: Range
    ph_fall: Range
    plants: dict[PlantName, float]  # the share of its batches that each plant runs
    slow_share: Range = (0.0, 0.25)  # of the sugar, which ferments slowly after the rest
    slow_per_h: float = 0.022
    souring_ph: float = 0.0
    days: int = 14  # long enough to see most batches finish
    racing_share: float = 0.0  # of its batches, which start at once and run hard to a sharp end


_ALE: dict[PlantName, float] = {"fuzzy": 0.9, "gee-ramirez": 0.07, "gee-ramirez-1988": 0.03}
_LAGER: dict[PlantName, float] = {"fuzzy": 0.62, "gee-ramirez": 0.2, "gee-ramirez-1988": 0.08, "andres-toro": 0.1}
_WINE: dict[PlantName, float] = {"fuzzy": 0.6, "coleman": 0.4}
_FUZZY: dict[PlantName, float] = {"fuzzy": 1}
_WORT_PH = (5.0, 5.8)
_BEER_FALL = (0.45, 1.25)  # in pH

# fmt: off
STYLES: dict[Family, Style] = {
    "ale": Style(0.32, (8, 21), (0.68, 0.9), (16, 24), Pace(20, 4.2, 16), _WORT_PH, _BEER_FALL, _ALE),
    "ipa": Style(0.27, (10, 19), (0.72, 0.88), (17, 23), Pace(20, 4.2, 18), _WORT_PH, _BEER_FALL, _ALE),
    "lager": Style(0.13, (9.5, 18), (0.72, 0.87), (9, 15), Pace(12, 2.1, 24), _WORT_PH, _BEER_FALL, _LAGER,
                   slow_per_h=0.014, days=21),
    "kettle-sour": Style(0.03, (7.5, 14), (0.68, 0.85), (17, 23), Pace(20, 3.2, 18), (3.15, 3.6), (0, 0.1), _FUZZY),
    "mixed-culture": Style(0.03, (10, 16), (0.85, 1.0), (18, 27), Pace(22, 3.5, 20), (4.4, 5.4), (0.5, 1.0), _FUZZY,
                           slow_share=(0.15, 0.35), slow_per_h=0.005, souring_ph=0.6, days=28),
    "alcohol-free": Style(0.02, (4.5, 8), (0.1, 0.25), (15, 22), Pace(19, 0.9, 10), (4.3, 5.2), (0.1, 0.5), _FUZZY),
    "white-wine": Style(0.06, (19, 24.5), (1.05, 1.09), (12, 19), Pace(15, 2.6, 32), (3.1, 3.6), (0.05, 0.25), _WINE,
                        slow_share=(0, 0.06), days=28),
    "red-wine": Style(0.05, (21.5, 27), (1.05, 1.08), (21, 32), Pace(25, 5.5, 24), (3.4, 3.9), (0.05, 0.25), _WINE,
                      slow_share=(0, 0.06), racing_share=0.5),
    "mead": Style(0.05, (14, 30), (0.85, 1.07), (16, 26), Pace(21, 2.4, 14), (3.7, 4.6), (0.4, 1.0), _FUZZY,
                  slow_share=(0, 0.12), slow_per_h=0.01, days=28),
    "wash": Style(0.04, (13, 19), (1.0, 1.05), (16, 22), Pace(24, 9, 6), (5.2, 5.7), (0.9, 1.3),
                  {"washback": 0.8, "fuzzy": 0.2}, slow_share=(0, 0.03), souring_ph=0.6, days=7),
    "seltzer": Style(0.02, (10, 31), (1.06, 1.17), (18, 27), Pace(22, 4.0, 16), (5.5, 7.4), (2.0, 3.4), _FUZZY,
                     slow_share=(0, 0.25), slow_per_h=0.012, days=21),
}
# fmt: on
