"""Settings, from `FERMTWIN_*` variables, else from fermtwin.toml in the working folder."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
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
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)
from tzlocal import get_localzone

from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.message import Name
from fermtwin.twin.units import GravityUnit, TempUnit, Units

FILE = "fermtwin.toml"

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
VolumeUnit = Literal["l", "hl", "gal", "bbl"]


def _lower(unit: object) -> str:
    return str(unit).lower()


def _words(urls: object) -> object:
    return urls.split() if isinstance(urls, str) else urls


class OpcUa(BaseModel, extra="forbid"):
    url: str = Field(pattern=r"^opc\.tcp://[^@\s]+$")
    tanks: dict[Name, Annotated[str, Field(pattern=r"\{tag\}")]] = Field(min_length=1)
    user: str | None = None
    password: SecretStr | None = None
    certificate: FilePath | None = None
    key: FilePath | None = None
    server_certificate: FilePath | None = None

    @model_validator(mode="after")
    def _secure(self) -> Self:
        files = self.certificate, self.key, self.server_certificate
        if (any(files) or self.password) and not all(files):
            raise ValueError("encryption, which a password needs, takes certificate, key and server_certificate")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FERMTWIN_", env_ignore_empty=True, toml_file=FILE)

    v: Literal[1] = 1
    kafka: str = Field(default="127.0.0.1:9092", pattern=r"^[^\s,/]+:\d+(,[^\s,/]+:\d+)*$")
    kafka_tls: bool = False
    kafka_ca: FilePath | None = None
    kafka_cert: FilePath | None = None
    kafka_user: str | None = None
    kafka_password: SecretStr | None = None
    kafka_mechanism: Annotated[Mechanism, BeforeValidator(lambda name: str(name).upper())] = "SCRAM-SHA-512"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    host: str = "127.0.0.1"
    port: int = Field(default=8750, ge=0, le=65_535)
    model: Path | None = None
    wine_model: Path | None = None
    references: Path | None = None
    gravity_unit: Annotated[GravityUnit, BeforeValidator(_lower)] = "plato"
    temp_unit: Annotated[TempUnit, BeforeValidator(_lower)] = "c"
    volume_unit: Annotated[VolumeUnit, BeforeValidator(_lower)] = "l"
    time_zone: ZoneInfo = Field(default_factory=get_localzone)
    recipes: DirectoryPath | None = None
    calibrations: DirectoryPath | None = None
    metrics_token: SecretStr | None = None
    notify: Annotated[list[SecretStr], NoDecode, BeforeValidator(_words)] = []
    mqtt: SecretStr | None = None
    mqtt_ca: FilePath | None = None
    mqtt_tanks: list[Name] = []
    opcua: OpcUa | None = None

    @model_validator(mode="after")
    def _secure(self) -> Self:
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

    @property
    def units(self) -> Units:
        return Units(self.gravity_unit, self.temp_unit)

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: PydanticBaseSettingsSource, **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["init_settings"], sources["env_settings"], TomlConfigSettingsSource(settings_cls)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        raise InputError(f"settings ({FILE} or FERMTWIN_*): {explain(error)}") from None
    except SettingsError as error:
        raise InputError(f"{error}: give it as JSON, or in {FILE}") from None
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{FILE}: cannot be read as TOML: {error}") from None
