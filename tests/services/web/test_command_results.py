"""A command gets its own result, counts once and is never left half done, from the page and from the terminal."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import Mock

import pytest

from fermtwin.services.commands import sender
from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.topics import INPUTS, partition_of
from fermtwin.services.worker import recovery
from fermtwin.services.worker.processor import PartitionProcessor
from fermtwin.twin import Addition, BatchStarted, Reading
from fermtwin.twin.schema.events import EventGroup
from helpers import wait_for
from storages import empty_storage


@pytest.fixture(scope="module")
def kafka_site(running):
    with running(on_kafka=True) as visitor:
        yield visitor


@pytest.fixture(params=["site", "kafka_site"])
def either_site(request):
    return request.getfixturevalue(request.param)


def queries_of(site):
    return CellarQueries(site.storage, Settings())


def held(site, *tank_ids):
    batches = (queries_of(site).summary(tank_id).batch for tank_id in tank_ids)
    return [batch and batch.started.batch_id for batch in batches]


def pitch(site, **batch_ids):
    facts = {"time": site.ago(2), "og_plato": 12, "volume_l": 1200}
    with site.storage.open_writer() as writer:
        writer.write(BatchStarted(tank_id=tank_id, batch_id=name, **facts) for tank_id, name in batch_ids.items())
    wait_for(lambda: all(held(site, *batch_ids)), 20)


@contextmanager
def stopped_worker(monkeypatch):
    has_stopped = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(PartitionProcessor, "poll_once", lambda self, halt: has_stopped.set())
        patch.setattr(sender, "RESULT_TIMEOUT_S", 0.1)
        patch.setattr(sender, "CATCH_UP_SECONDS", 0.1)
        assert has_stopped.wait(20)
        yield


def test_a_second_try_gets_the_first_answer_and_applies_nothing_twice(site):
    here = {"tank": "T1", "batch": "B"}
    pitch(site, T1="B")
    hopped = site.ago(1)  # A form with another time would be another entry.
    for nonce in ("first", "first", "second"):
        assert site.do("add", **here, kind="dry_hop", at=hopped, nonce=nonce, sure="yes")[0] == 200
    assert site.tank("T1").count("Added: dry hop") == 2
    for _ in range(2):
        assert site.do("transfer", **here, to="T2", volume="6", nonce="move") == (200, "Moved.")
        assert site.tank("T1").count("Moved 6 bbl") == 1
    assert [site.do("end", **here, nonce="end")[0] for _ in range(2)] == [200, 200]
    assert held(site, "T1", "T2") == [None, "B"]


def test_a_refused_form_is_judged_again_once_its_cause_is_put_right(site):
    pitch(site, P1="B")
    early = {"tank": "P1", "batch": "B", "kind": "dry_hop", "at": site.ago(3), "nonce": "n"}
    assert "before the pitch" in site.do("add", **early)[1]
    site.do("start", tank="P1", batch="B", at=site.ago(4))
    assert site.do("add", **early)[0] == 200
    record = queries_of(site).load_tank("P1").tank("P1").batch.record
    assert [event.type for event in record.events()].count("addition") == 1


def test_identical_events_get_their_own_results_and_a_refused_id_keeps_its_own(site):
    pitch(site, I1="B")
    first, second = (Addition(tank_id="I1", time=site.ago(3), kind="yeast", event_id=name) for name in "ab")
    with site.storage.open_writer() as writer:
        commands = sender.Commands(queries_of(site), writer)
        [refused] = commands.submit([first])
        site.do("start", tank="I1", batch="B", at=site.ago(4))
        again, applied = commands.submit([first, second])
    assert "before the pitch" in refused.refusal and again == refused and applied.refusal is None
    assert site.tank("I1").count("Added: yeast") == 1


def test_of_two_people_who_fill_one_tank_at_once_only_one_succeeds(site):
    pitch(site, A1="A", A2="B")
    forms = [
        ("transfer", {"tank": "A1", "batch": "A", "to": "A3", "at": site.ago(1)}),
        ("transfer", {"tank": "A2", "batch": "B", "to": "A3", "at": site.ago(1)}),
    ]
    with ThreadPoolExecutor(2) as people:
        answers = sorted(people.map(lambda form: site.do(form[0], **form[1]), forms))
    assert answers[0] == (200, "Moved.") and "still running in A3" in answers[1][1]
    assert held(site, "A1", "A2", "A3") in ([None, "B", "A"], ["A", None, "B"])


def test_with_the_worker_stopped_a_command_is_kept_and_its_second_try_counts_once(either_site, monkeypatch):
    site = either_site
    pitch(site, S1="B")
    hops = {"tank": "S1", "batch": "B", "kind": "dry_hop", "at": site.ago(1), "nonce": "n"}
    with stopped_worker(monkeypatch):
        assert [site.do("add", **hops)[0] for _ in range(2)] == [202, 202]
        assert "Nothing was saved" in site.do("transfer", tank="S1", batch="B", to="S2")[1]
    assert site.do("add", **hops)[0] == 200
    assert site.tank("S1").count("Added: dry hop") == 1 and held(site, "S1", "S2") == ["B", None]


def test_off_is_sent_at_each_press_whatever_came_between(site):
    pitch(site, O1="B")
    for mode, nonce in (("off", "a"), ("advise", "b"), ("off", "a")):
        assert site.do("mode", tank="O1", batch="B", mode=mode, nonce=nonce)[0] == 200
    assert queries_of(site).load_tank("O1").status("O1").batch.mode == "off"


def test_arming_from_a_page_does_not_reach_a_batch_that_the_worker_has_yet_to_start(site, monkeypatch):
    pitch(site, N1="B")
    with stopped_worker(monkeypatch), site.storage.open_writer() as writer:
        writer.write([BatchStarted(tank_id="N1", time=site.ago(1), batch_id="C")])
        assert "Nothing was saved" in site.do("mode", tank="N1", batch="B", mode="automatic")[1]


def test_off_is_stored_with_no_service_and_no_checkpoints(fermtwin, monkeypatch):
    with empty_storage() as storage, storage.open_reader([INPUTS]) as log:
        monkeypatch.setenv("FERMTWIN_DATA", str(storage.database.path.parent))
        assert "Nothing was saved" in fermtwin("batch", "mode", "FV1", "automatic").stderr
        for method in ("with_prefix", "position"):
            monkeypatch.setattr(type(storage.checkpoints), method, Mock(side_effect=CacheError("away")))
        assert "It is saved" in fermtwin("batch", "mode", "FV1", "off").stderr
        [stored] = log.drain()
        assert b'"mode":"off"' in stored


def test_a_result_waits_for_the_checkpoint_that_shows_it(site, monkeypatch):
    def fail(*arguments):
        raise CacheError("it is away")

    pitch(site, C1="B")
    monkeypatch.setattr(recovery, "UNCHANGED_SECONDS", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(site.storage.checkpoints, "save", fail)
        patch.setattr(sender, "RESULT_TIMEOUT_S", 0.4)
        assert site.do("end", tank="C1", batch="B", nonce="n")[0] == 202
    assert site.do("end", tank="C1", batch="B", nonce="n")[0] == 200 and held(site, "C1") == [None]


def die_after_one_event(monkeypatch):
    """Make each command stop when it has written its first event. The worker goes on as usual."""

    def write_one(writer, events):
        for event in events[:1]:
            writer.send_input(event, partition_of(event.tank_id, writer.partition_count))
        writer.flush()
        raise StorageError("the connection is lost")

    def init(self, queries, writer):
        dying = Mock(wraps=writer, ends=writer.ends, write=partial(write_one, writer))
        real_init(self, queries, dying)

    real_init = sender.Commands.__init__
    monkeypatch.setattr(sender.Commands, "__init__", init)


def test_a_round_that_dies_after_its_first_row_is_completed_on_kafka(kafka_site, monkeypatch):
    pitch(kafka_site, K1="B", K2="B")
    die_after_one_event(monkeypatch)
    rows = {"tank.1": "K1", "tank.2": "K2", "batch.1": "B", "batch.2": "B", "ph.1": "4.4", "ph.2": "4.5"}
    assert "It is not lost" in kafka_site.do("save_round", **rows)[1]
    wait_for(lambda: "pH 4.4" in kafka_site.tank("K1") and "pH 4.5" in kafka_site.tank("K2"), 20)


def test_a_round_that_dies_halfway_is_completed_and_an_import_says_that_it_is_not(site, monkeypatch):
    pitch(site, R1="B", R2="B")
    die_after_one_event(monkeypatch)
    monkeypatch.setattr(site.storage, "is_shared", True)  # Commands are then grouped, as on Kafka.
    rows = {"tank.1": "R1", "tank.2": "R2", "batch.1": "B", "batch.2": "B", "ph.1": "4.4", "ph.2": "4.5"}
    assert site.do("save_round", **rows)[0] == 202
    wait_for(lambda: "pH 4.4" in site.tank("R1") and "pH 4.5" in site.tank("R2"), 10)

    log = ("log.csv", f"Time,SG\n{site.ago(20)},1.048\n{site.ago(2)},1.040")
    assert "Import the file again to add the rest" in site.do("import_log", file=log, tank="R9")[1]
    wait_for(lambda: held(site, "R9") == ["log"], 10)
    monkeypatch.undo()
    assert site.do("import_log", file=log, tank="R9")[1] == "New rows: 2. Already there: 0."


def test_an_old_group_is_completed_without_repeating_what_its_tank_has_forgotten(site):
    pitch(site, G1="B")
    then = datetime.now(UTC) - timedelta(minutes=1)
    stored, missing = (Addition(tank_id="G1", time=then, kind=kind, event_id=kind) for kind in ("yeast", "water"))
    since = [Reading(tank_id="G1", time=then, temp_c=20, event_id=str(number)) for number in range(250)]
    with site.storage.open_writer() as writer:
        writer.send_input(EventGroup(time=then, events=[stored, missing]), 0)
        writer.write([stored, *since])
    wait_for(lambda: "Added: water" in site.tank("G1"), 10)
    assert site.tank("G1").count("Added: yeast") == 1


def test_a_corrected_row_survives_the_repeat_of_a_strike_that_found_nothing(site, monkeypatch):
    monkeypatch.setattr(site.storage, "is_shared", True)  # Commands are then grouped, as on Kafka.
    later = site.ago(1)
    pitch(site, L1="B")

    def bring(sg):
        return site.do("import_log", file=("log.csv", f"Date,Tank,Batch,SG\n{later},L1,B,{sg}"))[1]

    bring("1.044")
    assert site.do("strike", tank="L1", at=later, **{"from": later})[0] == 200
    assert bring("1.048").startswith("New rows: 1.")
    assert site.do("mode", tank="L1", batch="B", mode="off", at=later)[0] == 200  # It follows the repeats in the log.
    assert queries_of(site).load_tank("L1").status("L1").batch.levels["plato"].value == pytest.approx(11.9, abs=0.1)


def test_the_terminal_gets_its_result_promptly_and_without_the_twins_imports(site, monkeypatch):
    pitch(site, Q1="B")
    monkeypatch.setenv("FERMTWIN_DATA", str(site.storage.database.path.parent))
    program = (
        "import atexit, sys; from fermtwin.services.cli import main;"
        "atexit.register(lambda: print('torch' in sys.modules)); sys.argv[1:] = ['batch', 'add', 'q1', 'yeast']; main()"
    )
    answer = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "Added: yeast" in answer and answer.endswith("False\n")

    def seconds_to_add():
        began = time.monotonic()
        assert site.do("add", tank="Q1", batch="B", kind="water", sure="yes")[0] == 200
        return time.monotonic() - began

    assert min(seconds_to_add() for _ in range(3)) < 0.5


def test_with_no_service_a_batch_command_says_so_and_saves_nothing(fermtwin, monkeypatch):
    with empty_storage() as storage:
        monkeypatch.setenv("FERMTWIN_DATA", str(storage.database.path.parent))
        refusal = fermtwin("batch", "start", "FV1", "B").stderr
        assert "no service is running" in refusal and "Nothing was saved" in refusal
        assert "no service is running" in fermtwin("batch", "show").stderr
        with storage.open_reader([INPUTS]) as log:
            assert log.drain() == []
