"""Keeps a partition's whole state in the log now and then, so that a rebuild never replays much."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fermtwin.services.storage.blobs import BlobStore
from fermtwin.services.storage.interface import States
from fermtwin.services.storage.position import Position
from fermtwin.twin.formats.serialization import STATE_VERSION

if TYPE_CHECKING:
    from fermtwin.control import Cellar  # It loads the models and the solver, which a backup does not need.

# The larger of these is the number of inputs between two snapshots.
SNAPSHOT_INPUTS = 3_000
SNAPSHOT_INPUTS_PER_TANK = 500


class Snapshots:
    """The snapshots of one partition. Each is named `VERSION:POSITION`, and has a line for each state."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self.latest_offset = 0
        self.is_wanted = False  # When it is set, a snapshot is due at once.

    def latest(self) -> tuple[Position, Callable[[], States]] | None:
        """Return the latest snapshot's position and a function that loads it, or None if it has another format."""
        manifest = next(self._blobs.manifests(), None)
        if manifest is None:
            return None
        version, _, position_text = manifest.name.partition(":")
        if version != str(STATE_VERSION):
            return None
        position = Position.parse(position_text)
        self.latest_offset = position.offset
        return position, lambda: _parse_states(self._blobs.get(manifest))

    def is_due(self, cellar: "Cellar", position: Position) -> bool:
        interval = max(SNAPSHOT_INPUTS, SNAPSHOT_INPUTS_PER_TANK * cellar.tank_count)
        return self.is_wanted or position.offset >= self.latest_offset + interval

    def take(self, cellar: "Cellar", position: Position) -> None:
        """Store the cellar's whole state as the snapshot at this position."""
        self.put(cellar.snapshot(), position)

    def put(self, states: States, position: Position) -> None:
        lines = (b"%s\t%s" % (name.encode(), state) for name, state in states.items())
        self._blobs.put(f"{STATE_VERSION}:{position}", b"\n".join(lines))
        self.latest_offset = position.offset
        self.is_wanted = False


def _parse_states(snapshot: bytes) -> States:
    pairs = (line.split(b"\t", 1) for line in snapshot.split(b"\n") if line)
    return {name.decode(): state for name, state in pairs}
