"""The volume and extract that have gone into a batch since its pitch, and when they went in."""

from dataclasses import dataclass, replace

from fermtwin.twin.chemistry.units import extract_g_l, plato_from_extract
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Addition, Fill

SUGAR_L_PER_KG = 0.62  # the volume that dissolved sugar takes up


@dataclass
class MassBalance:
    """Keeps account of a batch's additions, so that its original gravity and alcohol stay right."""

    changed_l: float = 0.0  # the volume now, less that at the pitch
    pitched_share: float = 1.0  # of each litre, the part that is the pitched wort
    added_g_l: float = 0.0  # the extract in each litre that came from additions
    unmeasured: bool = False  # something went in, and nobody said how much, or into how much beer
    added_h: float | None = None  # the hour of the last addition of any kind
    hopped_h: float | None = None  # the hour of the last dry hop
    yeast_h: float | None = None  # the hour at which yeast was first logged
    sweetened_h: float | None = None  # the hour of the last addition that could raise the gravity

    def add(self, event: Addition | Fill, hours: float, pitched_l: float | None) -> None:
        """Account for an addition or a fill, into a batch that had `pitched_l` litres at its pitch."""
        if isinstance(event, Fill):
            extract_kg = extract_g_l(event.og_plato) * event.volume_l / 1000
            added_l = event.volume_l
        else:
            extract_kg = event.extract_kg or 0.0
            added_l = event.volume_l or SUGAR_L_PER_KG * extract_kg
            if event.kind in ("sugar", "fruit") and not extract_kg:
                self.unmeasured = True
            if event.kind == "yeast" and self.yeast_h is None:
                self.yeast_h = hours
            if event.kind == "dry_hop":
                self.hopped_h = max(hours, self.hopped_h or 0)
        self.added_h = max(hours, self.added_h or 0)
        if added_l or (isinstance(event, Addition) and event.kind in ("sugar", "fruit", "other")):
            self.sweetened_h = max(hours, self.sweetened_h or 0)

        if pitched_l is None or pitched_l + self.changed_l <= 0:
            self.unmeasured = self.unmeasured or added_l > 0
            return
        before_l = pitched_l + self.changed_l
        self.pitched_share *= before_l / (before_l + added_l)
        self.added_g_l = (self.added_g_l * before_l + 1000 * extract_kg) / (before_l + added_l)
        self.changed_l += added_l

    def draw_off(self, volume_l: float, pitched_l: float | None) -> None:
        """Account for a part of the batch that has left the tank."""
        if pitched_l is not None and volume_l >= pitched_l + self.changed_l:
            raise InputError(f"the tank holds {pitched_l + self.changed_l:,.0f} L: to move it all, leave out volume_l")
        self.changed_l -= volume_l

    def since(self, from_h: float) -> "MassBalance":
        """Return the balance of a batch that was pitched `from_h` hours later than this one."""

        def shifted(at_h: float | None) -> float | None:
            return None if at_h is None or at_h < from_h else at_h - from_h

        if shifted(self.added_h) is None:
            return MassBalance()
        return replace(
            self, added_h=shifted(self.added_h), hopped_h=shifted(self.hopped_h), sweetened_h=shifted(self.sweetened_h)
        )

    def enriched(self, og_plato: float) -> float:
        """Return the original gravity of a wort that had held all the additions from the start."""
        if not self.added_g_l and self.pitched_share == 1:
            return og_plato
        return plato_from_extract(self.pitched_share * extract_g_l(og_plato) + self.added_g_l)
