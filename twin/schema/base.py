"""The base class of every input message, and the field types that messages share."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

MAX_NAME_LENGTH = 128
MAX_NOTE_LENGTH = 2_000
JOINERS = "\u200c\u200d"  # These are not printable, but some emoji and some scripts need them.


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not hold control characters")
    return text


def _plain_lines(text: str) -> str:
    _printable("".join(one for one in text if not (one.isspace() or one in JOINERS)))
    return text


def _in_utc(time: datetime) -> datetime:
    if not (1969 < time.year < 2200 and 1969 < time.astimezone(UTC).year < 2200):
        raise ValueError("must lie between the years 1970 and 2199")
    return time.astimezone(UTC)


def _lower_case(text: object) -> object:
    return text.strip().lower() if isinstance(text, str) else text


AnyCase = BeforeValidator(_lower_case)  # for a choice that people type into a file
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_printable)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_NOTE_LENGTH), AfterValidator(_plain_lines)]
Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]


class Message(BaseModel):
    """An input, or a part of one. It is immutable, and takes only the fields that it declares."""

    # A misspelt field is refused: dropping it would lose a measurement in silence.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
