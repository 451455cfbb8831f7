"""The answer to the form on a tank's page that asks when a gravity will be reached."""

from typing import NamedTuple

from fermtwin.services.presentation.outlook import describe_arrival
from fermtwin.services.presentation.parse import parse_plato
from fermtwin.services.queries import CellarQueries
from fermtwin.twin.errors import InputError


class WhenAnswer(NamedTuple):
    """The gravity as it was typed, and a sentence that answers or refuses it. With no gravity, that is empty."""

    typed: str
    text: str = ""
    is_refused: bool = False


def answer_when(queries: CellarQueries, tank_id: str, typed: str) -> WhenAnswer:
    display = queries.display_units
    try:
        plato = parse_plato(typed, display)
        if plato is None:
            return WhenAnswer(typed)
        return WhenAnswer(typed, describe_arrival(tank_id, queries.when(tank_id, plato), display, queries.now()))
    except InputError as error:
        reason = str(error)
        return WhenAnswer(typed, f"{reason[:1].upper()}{reason[1:]}.", is_refused=True)
