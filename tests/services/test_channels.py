"""What reaches a phone's service, and what is said when it refuses."""

import logging

import pytest

import servers
from fermtwin.services.notify.channels import channels_of
from fermtwin.services.settings import Settings
from fermtwin.twin import FermtwinError
from plc import phone


def channel(url):
    return channels_of(Settings(notify=[url]))[0]


def ntfy(server, query=""):
    return channel(f"ntfy://127.0.0.1:{server.server_port}/secret-topic?mode=private{query}")


@pytest.mark.parametrize(("query", "priorities"), [("", [None, "high"]), ("&priority=low", ["low", "low"])])
def test_a_critical_alert_outranks_news_on_ntfy_unless_the_address_sets_a_priority(query, priorities):
    with phone() as pocket:
        service = ntfy(pocket, query)
        for severity in ("info", "critical"):
            service.send("Title", "Body", severity)
    assert [post["headers"].get("X-Priority") for post in pocket.posts] == priorities


def test_a_critical_alert_outranks_news_on_gotify():
    with phone() as pocket:
        service = channel(f"gotify://127.0.0.1:{pocket.server_port}/token")
        for severity in ("info", "critical"):
            service.send("Title", "Body", severity)
    assert [post["priority"] for post in pocket.posts] == [5, 8]


def test_a_refusal_gives_its_reason_and_not_the_address(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    with phone() as pocket, pytest.raises(FermtwinError, match="429 Too Many Requests") as refusal:
        pocket.status = 429
        ntfy(pocket).send("Title", "Body")
    assert "secret" not in f"{refusal.value} {capsys.readouterr()}"
    with pytest.raises(FermtwinError, match="could not be reached"):
        channel(f"json://127.0.0.1:{servers.free_port()}/secret").send("Title", "Body")


def test_a_slow_webhook_is_waited_for_unless_its_address_says_how_long(monkeypatch):
    monkeypatch.setattr("apprise.URLBase.socket_read_timeout", 0.1)  # in place of Apprise's own 4 s
    with phone() as pocket:
        pocket.delay_s = 0.3
        channel(pocket.url).send("Once", "Body")
        with pytest.raises(FermtwinError, match="did not answer in time"):
            channel(f"{pocket.url}?rto=0.2").send("Hurried", "Body")
    assert pocket.rang == ["Once", "Hurried"]


def test_an_address_may_begin_with_the_least_severity_that_it_gets():
    urls = "json://127.0.0.1/a?x=1 Warning=json://127.0.0.1/b critical=json://127.0.0.1/c,json://127.0.0.1/d"
    channels = channels_of(Settings(notify=urls))
    assert [one.min_severity for one in channels] == ["info", "warning", "critical", "critical"]
    assert channels[1].name == channel("json://127.0.0.1/b").name  # So what it has been sent still counts.
    for wrong in ("urgent=json://127.0.0.1/a", "json://127.0.0.1/a critical=json://127.0.0.1/a"):
        with pytest.raises(FermtwinError, match="notify: address"):
            channels_of(Settings(notify=wrong))
