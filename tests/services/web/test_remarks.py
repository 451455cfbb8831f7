"""A person tells the twin that an alert is normal, or which stage a batch is in."""

import re

from fermtwin.twin import Sample
from helpers import wait_for


def test_one_tap_calls_a_stop_normal_and_a_stage_can_be_set(running, fermtwin, monkeypatch):
    with running() as site:
        assert site.do("start", tank="FV1", batch="B", brand="Dark", at=site.ago(200))[0] == 200
        course = {199: 14, 175: 11, 151: 8, 127: 7, 79: 7, 31: 7, 7: 7}
        with site.storage.open_writer() as writer:
            writer.write(Sample(tank_id="FV1", time=site.ago(ago), plato=plato) for ago, plato in course.items())
        wait_for(lambda: "Stuck?" in site.tank("FV1"), 10)
        alert = re.search(r'/do/normal" name="alert" value="(\w+)"', site.get("/tank", id="FV1").text)[1]
        assert site.do("normal", tank="FV1", alert=alert)[0] == 200
        assert "Called normal: stuck." in site.tank("FV1") and "Looks finished" in site.tank("FV1")
        assert site.do("normal", tank="FV1", alert="gone") == (400, "That alert has changed, or is over")

        assert site.do("stage", tank="FV1", batch="B", stage="bottled")[0] == 400
        assert site.do("stage", tank="FV1", batch="B", stage="conditioning")[0] == 200
        monkeypatch.setenv("FERMTWIN_DATA", str(site.storage.database.path.parent))
        assert "Stage: conditioning." in fermtwin("batch", "show", "FV1").stdout
        fermtwin("batch", "stage", "FV1", "resting")
        assert "FV1 Resting" in site.tank("FV1")
