"""In-memory copies of the registry and of the latest alerts and rejections, which spare each request a read."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import ValidationError

from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.interface import Reader, Storage
from fermtwin.services.storage.registry import AnyRecord, Device, Preferences, Registry, store
from fermtwin.services.storage.shared_writer import SharedWriter
from fermtwin.services.storage.topics import OUTPUTS, PARTITIONS, REGISTRY
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.outputs import Alert, Rejected

KEPT_REJECTIONS = 2_000
INITIAL_REJECTIONS = 50  # This many are read from each partition on connecting.
INITIAL_ALERTS = 1_000  # of each partition
KEPT_ALERTS = PARTITIONS * INITIAL_ALERTS
REFRESH_SECONDS = 1.0

Changed = TypeVar("Changed", bound=AnyRecord)
Kept = TypeVar("Kept", Alert, Rejected)


class _Follower:
    """Passes a topic's new messages on whenever it is refreshed, for as long as it has a reader."""

    def __init__(self, on_messages: Callable[[list[bytes]], object]) -> None:
        self._on_messages = on_messages
        self._reader: Reader | None = None
        self._lock = threading.Lock()

    def refresh(self) -> None:
        with self._lock:
            if self._reader:
                self._on_messages(self._reader.drain())

    @contextmanager
    def following(self, reader: Reader) -> Iterator[None]:
        self._reader = reader
        try:
            yield
        finally:
            with self._lock:
                self._reader = None


class RegistryCache:
    """The registry as last read, and the way to change it."""

    def __init__(self, shared_writer: SharedWriter) -> None:
        self._shared_writer = shared_writer
        self._registry: Registry | None = None
        self._follower = _Follower(lambda values: self.current.apply(values))
        self._change_lock = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        return self._registry is not None

    @property
    def current(self) -> Registry:
        """The registry as last known, so that people can still log in and look during an outage."""
        if self._registry is None:
            raise StorageError(f"fermtwin is waiting for {self._shared_writer.storage_name}")
        return self._registry

    def latest(self) -> Registry:
        """Return the registry with all that has been written so far or, during an outage, as last known."""
        with suppress(StorageError):
            self.refresh()
        return self.current

    def register(self, record: AnyRecord) -> None:
        """Store a record, and return once `current` shows it."""
        with self._shared_writer.borrow() as writer:
            store(writer, record)
            self.refresh()

    def change(self, decide: Callable[[Registry], Changed]) -> Changed:
        """Store the record that `decide` makes from the latest registry, with no other change here in between."""
        with self._change_lock, self._shared_writer.borrow():
            self.refresh()
            record = decide(self.current)
            self.register(record)
            return record

    def change_device(self, name: str, change: Callable[[Device], Device]) -> Device:
        """Apply a change to a device's latest record, so that it undoes no change that has just been made."""
        with self._change_lock, self._shared_writer.borrow():
            self.refresh()
            device = self.current.devices.get(name.casefold())
            if device is None:
                raise InputError("That device has been removed")
            changed = change(device)
            if changed != device:
                self.register(changed)
            return changed

    def change_preferences(self, changes: Mapping[str, object], by: str, time: datetime) -> None:
        """Change some fields of the latest preferences, and keep the others."""
        stated = {**changes, "by": by, "time": time}
        self.change(lambda registry: Preferences.model_validate(dict(registry.preferences or {}) | stated))

    def refresh(self) -> None:
        """Read the records that have been written since the last call. It does nothing while the log is away."""
        self._follower.refresh()

    @contextmanager
    def following(self, reader: Reader) -> Iterator[None]:
        """Load the whole registry from this reader, and refresh from it for the length of the block."""
        registry = Registry()
        registry.apply(reader.drain())
        self._registry = registry
        with self._follower.following(reader):
            yield


class RecentOutputs(Generic[Kept]):
    """The latest messages of one topic of outputs, from every worker and gateway."""

    def __init__(self, model: type[Kept], most: int) -> None:
        self._model: type[Kept] = model
        self._outputs: deque[Kept] = deque(maxlen=most)
        self._follower = _Follower(self._take)

    def latest(self) -> list[Kept]:
        """Return the outputs in the order in which they were read or, during an outage, as last known."""
        with suppress(StorageError):
            self.refresh()
        return list(self._outputs.copy())

    def refresh(self) -> None:
        """Read the outputs that have been written since the last call. It does nothing while the log is away."""
        self._follower.refresh()

    @contextmanager
    def following(self, reader: Reader) -> Iterator[None]:
        """Start afresh, and refresh from this reader for the length of the block."""
        self._outputs.clear()
        with self._follower.following(reader):
            yield

    def _take(self, values: Iterable[bytes]) -> None:
        for value in values:
            with suppress(ValidationError):  # Another program may have written it.
                self._outputs.append(self._model.model_validate_json(value))


def keep_connected(
    storage: Storage,
    shared_writer: SharedWriter,
    registry: RegistryCache,
    rejections: RecentOutputs[Rejected],
    alerts: RecentOutputs[Alert],
) -> Iterator[float]:
    """Connect the shared writer and the caches, and refresh those in each step of a background task.

    The writer comes up last, so `shared_writer.is_up` also means that the registry has been read.
    """
    with (
        storage.open_writer() as writer,
        storage.open_reader([REGISTRY]) as registry_reader,
        storage.open_reader([OUTPUTS["rejected"]], last=INITIAL_REJECTIONS) as rejections_reader,
        storage.open_reader([OUTPUTS["alert"]], last=INITIAL_ALERTS) as alerts_reader,
        registry.following(registry_reader),
        rejections.following(rejections_reader),
        alerts.following(alerts_reader),
        shared_writer.sharing(writer),
    ):
        while True:
            registry.refresh()
            rejections.refresh()
            alerts.refresh()
            yield REFRESH_SECONDS
