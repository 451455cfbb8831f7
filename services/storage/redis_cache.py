"""Keeps the checkpoints and the expiring values in Redis, for workers that share a Kafka cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any

from redis import Redis, RedisError, WatchError
from redis.backoff import NoBackoff
from redis.retry import Retry

from fermtwin.services.settings import DEFAULT_KAFKA_PREFIX, Settings
from fermtwin.services.storage.compression import compress, decompress
from fermtwin.services.storage.errors import CacheError
from fermtwin.services.storage.interface import States
from fermtwin.services.storage.position import Position
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.serialization import STATE_VERSION


def connect_redis(settings: Settings) -> Redis:
    """Return a Redis client, which connects on first use. One retry renews a connection that a restart has closed."""
    options = {"socket_connect_timeout": 2, "socket_timeout": 10, "retry": Retry(NoBackoff(), 1)}
    try:
        return Redis.from_url(settings.redis.get_secret_value(), **options)
    except ValueError:  # Its message may hold the password.
        raise InputError("FERMTWIN_REDIS must be redis[s]://[:PASSWORD@]HOST:PORT, with a / in it as %2F") from None


@contextmanager
def _as_cache_errors() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise CacheError(f"cannot use Redis: {str(error).rstrip('.')}") from None


class RedisCheckpoints:
    """One hash for each partition, which holds its tanks' states and the position that they reflect."""

    name = "Redis"

    def __init__(self, redis: Redis, prefix: str = DEFAULT_KAFKA_PREFIX) -> None:
        self._prefix = prefix
        self._redis: Any = redis  # Its type hints allow for text replies, which we never ask for.

    @_as_cache_errors()
    def position(self, partition: int) -> Position:
        return _parse_position(self._redis.hget(self._key(partition), "position"))

    @_as_cache_errors()
    def load(self, partition: int) -> tuple[Position, States]:
        saved = {name.decode(): decompress(value) for name, value in self._redis.hgetall(self._key(partition)).items()}
        return _parse_position(saved.pop("position", None)), saved

    @_as_cache_errors()
    def load_some(self, partition: int, names: Sequence[str]) -> States:
        values = self._redis.hmget(self._key(partition), names)
        return {name: decompress(value) for name, value in zip(names, values, strict=True) if value is not None}

    @_as_cache_errors()
    def with_prefix(self, partition: int, prefix: str) -> States:
        found = self._redis.hscan_iter(self._key(partition), match=f"{prefix}*", count=100_000)
        return {name.decode(): decompress(value) for name, value in found}

    def latest_tick(self, partition: int) -> datetime | None:
        return None  # A checkpoint follows every tick.

    @_as_cache_errors()
    def clear(self, partition: int) -> None:
        self._redis.unlink(self._key(partition))

    @_as_cache_errors()
    def save(
        self, partition: int, position: Position, since: Position | None, states: Callable[[bool], States]
    ) -> bool:
        key = self._key(partition)
        with self._redis.pipeline() as transaction, suppress(WatchError):
            transaction.watch(key)
            stored = _parse_position(transaction.hget(key, "position"))
            if stored.offset > position.offset:
                return False
            transaction.multi()
            whole = stored != since
            if whole:
                transaction.unlink(key)
            entries = {name: compress(state) for name, state in states(whole).items()}
            transaction.hset(key, mapping={"position": str(position), **entries})
            transaction.execute()
            return True
        return False

    def _key(self, partition: int) -> str:
        # A new format starts from an empty hash, and so is rebuilt from the inputs.
        return f"{self._prefix}:v{STATE_VERSION}:partition:{partition}"


class RedisValues:
    """The expiring values, each under a key of its own."""

    def __init__(self, redis: Redis, prefix: str = DEFAULT_KAFKA_PREFIX) -> None:
        self._prefix = prefix
        self._redis: Any = redis

    @_as_cache_errors()
    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return self._redis.mget([self._key(key) for key in keys]) if keys else []

    @_as_cache_errors()
    def put(self, values: Mapping[str, str], lasts: timedelta) -> None:
        with self._redis.pipeline(transaction=False) as pipeline:
            for key, value in values.items():
                pipeline.set(self._key(key), value, px=lasts)
            pipeline.execute()

    @_as_cache_errors()
    def claim(self, key: str, lasts: timedelta) -> bool:
        return bool(self._redis.set(self._key(key), "", nx=True, px=lasts))

    @_as_cache_errors()
    def delete(self, key: str) -> None:
        self._redis.delete(self._key(key))

    def _key(self, key: str) -> str:
        return f"{self._prefix}:v1:{key}"


def _parse_position(stored: bytes | None) -> Position:
    try:
        return Position.parse(stored or b"")
    except ValueError:
        return Position()
