"""Which command a bridge may beat for."""

from datetime import datetime

from fermtwin.control.clock import TOLERANCE
from fermtwin.control.guard import LEASE, READ_BACK_C
from fermtwin.services.stream.sights import Sight
from fermtwin.twin.outputs import Setpoint


class Leases:
    def __init__(self) -> None:
        self._latest: dict[str, Setpoint] = {}
        self._recent_c: dict[str, dict[int, float]] = {}  # by sequence
        self._ended: dict[str, int] = {}  # the sequence of a lease that ended early, and must not come back

    def offer(self, command: Setpoint, now: datetime) -> None:
        """One dated in the future is ignored, since its sequence would shut out every true one."""
        latest = self._latest.get(command.tank_id)
        honest = abs(command.sequence / 1000 - now.timestamp()) <= LEASE.total_seconds() and (
            command.sequence / 1000 <= (now + TOLERANCE).timestamp() and command.expires_at <= now + TOLERANCE + LEASE
        )
        if not honest:
            return
        if latest is None or command.sequence > latest.sequence:
            self._latest[command.tank_id] = command
        recent_c = self._recent_c.get(command.tank_id, {}) | {command.sequence: command.setpoint_c}
        oldest = max(recent_c) - 1000 * LEASE.total_seconds()  # an earlier one may be the last batch's
        self._recent_c[command.tank_id] = {at: recent_c[at] for at in sorted(recent_c)[-2:] if at >= oldest}

    def live(self, tank_id: str, now: datetime, sight: Sight | None) -> Setpoint | None:
        """A tank's state, if it is as new as the lease, ends that early when a person or a fault has taken over."""
        command = self._latest.get(tank_id)
        if command is None or not command.expires_at - LEASE - TOLERANCE <= now < command.expires_at:
            return None
        if sight and sight.now and sight.now >= command.time:
            batch = sight.tanks[0].batch if sight.tanks else None
            if batch is None or batch.batch_id != command.batch_id or not batch.commanding:
                self._ended[tank_id] = command.sequence
        return None if self._ended.get(tank_id) == command.sequence else command

    def agrees(self, tank_id: str, in_force_c: float) -> bool:
        """Whether taking the tank over would be no jump: it is at one of our last two commands, or between them."""
        recent_c = self._recent_c.get(tank_id, {}).values()
        return bool(recent_c) and min(recent_c) - READ_BACK_C <= in_force_c <= max(recent_c) + READ_BACK_C
