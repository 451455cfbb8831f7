"""The demo's view in the terminal."""

from datetime import timedelta

from rich.table import Table
from rich.text import Text

from fermtwin.services.demo import Demo
from fermtwin.twin.outputs import Alert, Forecast, Proposal


def cellar_table(demo: Demo) -> Table:
    days = (demo.cellar.now - demo.cellar.start) / timedelta(days=1)
    title = f"A simulated cellar: day {days:.1f} of {demo.hours / 24:g}"
    table = Table("Tank", "Gravity", "In 12 h", "Finish", "Temperature", "Advice", "Alerts", title=title)
    say = demo.units
    for tank_id, log in demo.logs.items():
        outputs = [output for output in demo.outputs if output.tank_id == tank_id]
        forecast = next((output for output in reversed(outputs) if isinstance(output, Forecast)), None)
        proposal = next((output for output in reversed(outputs) if isinstance(output, Proposal)), None)
        states = {output.kind: output.state for output in outputs if isinstance(output, Alert)}
        reading = log.readings[-1] if log.readings else None
        ahead, finish = (forecast.plato, forecast.finish_hours) if forecast else (None, None)
        cells = [
            tank_id,
            say.gravity(reading.plato) if reading and reading.plato is not None else "",
            say.gravity(ahead.median[-1]) if ahead else "",
            f"day {finish.median / 24:.1f}" if finish and states.get("stuck", "cleared") == "cleared" else "",
            say.temp(reading.temp_c) if reading and reading.temp_c is not None else "",
            say.temp(proposal.setpoint_c) if proposal and proposal.expires_at >= demo.cellar.now else "",
            ", ".join(kind for kind, state in states.items() if state != "cleared"),
        ]
        table.add_row(*map(Text, cells))
    return table
