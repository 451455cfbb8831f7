"""Reads the settings from `FERMTWIN_*` variables, else from fermtwin.toml in the working folder."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    DirectoryPath,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)
from tzlocal import get_localzone_name

from fermtwin.services.notify.policy import QuietHours, TimeOfDay
from fermtwin.twin.chemistry.units import GravityUnit, TempUnit, Units
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.formats.text import read_toml
from fermtwin.twin.schema.base import AnyCase, Name

FILE = "fermtwin.toml"
PREFIX = "FERMTWIN_"
DEFAULT_KAFKA_PREFIX = "fermtwin"
TYPO_SIMILARITY = 0.93  # A variable whose name is this close to a setting's is taken for a misspelling of it.

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
TankKind = Literal["fermenter", "unitank", "bright_tank", "barrel", "washback", "other"]
VolumeUnit = Literal["l", "hl", "gal", "bbl"]


def _split_on_spaces(urls: object) -> object:
    return urls.split() if isinstance(urls, str) else urls


def _expand_home(path: object) -> object:
    """Expand a leading `~`, as no shell does in a file or within quotes. One that names no user stays as it is."""
    return os.path.expanduser(path) if isinstance(path, str | Path) else path  # noqa: PTH111


AnyPath = Annotated[Path, BeforeValidator(_expand_home)]
ExistingFile = Annotated[FilePath, BeforeValidator(_expand_home)]
ExistingFolder = Annotated[DirectoryPath, BeforeValidator(_expand_home)]


def _check_kafka_prefix(prefix: str) -> str:
    # Capitals are refused since some file systems, under a broker or the watermarks, cannot tell them apart.
    if not re.fullmatch(r"[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?", prefix):
        raise ValueError("use up to 64 small letters and digits, with `.`, `-` or `_` only between them")
    if prefix.endswith(".published"):
        raise ValueError("it must not end in `.published`, which names a consumer group of another installation")
    return prefix


class OpcUa(BaseModel, extra="forbid"):
    """The OPC UA server of a plant. `tanks` gives each tank's node id, with `{tag}` in place of the tag's name."""

    url: str = Field(pattern=r"^opc\.tcp://[^@\s]+$")
    tanks: dict[Name, Annotated[str, Field(pattern=r"\{tag\}")]] = Field(min_length=1)
    user: str | None = None
    password: SecretStr | None = None
    certificate: ExistingFile | None = None
    key: ExistingFile | None = None
    server_certificate: ExistingFile | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        files = self.certificate, self.key, self.server_certificate
        if (any(files) or self.password) and not all(files):
            raise ValueError("encryption, which a password needs, takes certificate, key and server_certificate")
        if len(set(self.tanks.values())) < len(self.tanks):
            raise ValueError("tanks: two have the same nodes, so one would get the other's setpoint")
        return self


class Settings(BaseSettings):
    """Every setting of the service and the commands."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    v: Literal[1] = 1
    kafka: str | None = Field(default=None, pattern=r"^[^\s,/]+:\d+(,[^\s,/]+:\d+)*$")
    kafka_prefix: Annotated[str, AfterValidator(_check_kafka_prefix)] = DEFAULT_KAFKA_PREFIX
    kafka_tls: bool = False
    kafka_ca: ExistingFile | None = None
    kafka_cert: ExistingFile | None = None
    kafka_user: str | None = None
    kafka_password: SecretStr | None = None
    kafka_mechanism: Annotated[Mechanism, BeforeValidator(lambda name: str(name).upper())] = "SCRAM-SHA-512"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    data: AnyPath = Field(default_factory=lambda: user_data_path("fermtwin", appauthor=False))
    host: str = "127.0.0.1"
    port: int = Field(default=8750, ge=0, le=65_535)
    model: AnyPath | None = None
    wine_model: AnyPath | None = None
    references: AnyPath | None = None
    gravity_unit: Annotated[GravityUnit, AnyCase] = "plato"
    temp_unit: Annotated[TempUnit, AnyCase] = "c"
    volume_unit: Annotated[VolumeUnit, AnyCase] = "l"
    time_zone: ZoneInfo = Field(default_factory=lambda: ZoneInfo(get_localzone_name() or "UTC"))
    recipes: ExistingFolder | None = None
    calibrations: ExistingFolder | None = None
    metrics_token: SecretStr | None = None
    notify: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_on_spaces)] = []
    quiet_hours: QuietHours | None = None
    digest_time: TimeOfDay | None = None
    mqtt: SecretStr | None = None
    mqtt_ca: ExistingFile | None = None
    mqtt_tanks: list[Name] = []
    opcua: OpcUa | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not self.kafka and (self.kafka_tls or self.kafka_user or self.kafka_prefix != DEFAULT_KAFKA_PREFIX):
            raise ValueError("the other kafka settings need the broker's address in kafka, such as 127.0.0.1:9092")
        if bool(self.kafka_user) != bool(self.kafka_password):
            raise ValueError("give both kafka_user and kafka_password, or neither")
        if not self.kafka_tls and (self.kafka_ca or self.kafka_cert):
            raise ValueError("kafka_ca and kafka_cert need kafka_tls = true")
        if not self.kafka_tls and self.kafka_user and self.kafka_mechanism == "PLAIN":
            raise ValueError("PLAIN would send the password in the clear: set kafka_tls = true")
        if self.mqtt_tanks and not self.mqtt:
            raise ValueError("mqtt_tanks needs a broker in mqtt")
        if self.opcua and (both := self.opcua.tanks.keys() & set(self.mqtt_tanks)):
            raise ValueError(f"{min(both)} cannot be commanded by both MQTT and OPC UA")
        return self

    def is_given(self, name: str) -> bool:
        """Return whether the environment or the file states a setting, so that the page cannot change it."""
        return name in self.model_fields_set

    @property
    def units(self) -> Units:
        return Units(self.gravity_unit, self.temp_unit)

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: PydanticBaseSettingsSource, **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Return the sources in order of precedence: arguments, the environment, and then the file."""
        table = read_toml(Path(FILE), named_by_users="tanks") if Path(FILE).exists() else {}
        return sources["init_settings"], sources["env_settings"], InitSettingsSource(settings_cls, table)


def load_settings(data: Path | None = None) -> Settings:
    """Read the settings, or raise an error that names the one that is wrong. `data` overrides that setting."""
    _refuse_misspelt_variables()
    try:
        return Settings() if data is None else Settings(data=data)
    except ValidationError as error:
        raise InputError(f"settings ({FILE} or FERMTWIN_*): {explain(error)}") from None
    except SettingsError as error:
        raise InputError(f"{error}: give it as JSON, or in {FILE}") from None


def _refuse_misspelt_variables() -> None:
    """Raise for a variable whose name is nearly a setting's, since a misspelt FERMTWIN_NOTIFY would send no alarm.

    Other names pass, since Kubernetes makes some of its own.
    """
    known = [PREFIX + name.upper() for name in Settings.model_fields]
    for name in os.environ:
        if name.upper() not in known and (meant := get_close_matches(name.upper(), known, 1, TYPO_SIMILARITY)):
            raise InputError(f"there is no setting {name}: did you mean {meant[0]}?")
