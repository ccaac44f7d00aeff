"""Receipts against a broker that drops messages and is killed, and a collector that is too."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import tinyldp
from benchmarks import firehose
from support.collecting import (
    LABELS,
    PLAN,
    calm_counts,
    counts_of,
    noised,
    on_topics,
    status_of,
    wait_for_accepted,
    wait_until,
)
from tinyldp import frame as layout
from tinyldp.broker_url import Broker
from tinyldp.cpython.mqtt import paho_client
from tinyldp.errors import DeliveryError
from tinyldp.outbox import Outbox

pytestmark = pytest.mark.slow

OVERFLOW = "messages are being dropped"


def test_real_clients(make_broker, db, start_daemon, tmp_path):
    broker, frames, given_up = make_broker("max_queued_messages 5"), [], threading.Event()

    def run_device(number):
        state = tmp_path / f"{number}.state"
        tinyldp.provision(PLAN, state)
        with tinyldp.Client(PLAN, state, broker.url, confirm=True, capacity=200) as client:
            for label in LABELS * 25:
                client.report("mode", label)
            outbox = Outbox(f"{state}.outbox", 200)
            frames.extend(outbox.get(entry).frame for entry in outbox.numbers())
            while client.pending() and not given_up.wait(0.05):
                with suppress(DeliveryError):
                    client.flush()

    daemon = start_daemon(broker.url, db).wait_for("subscribed")
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(run_device, 1)
            wait_for_accepted(db, 1)
            daemon.end()
            second = pool.submit(run_device, 2)
            wait_until(lambda: OVERFLOW in broker.log(), "the overflow")
            broker.kill()
            broker.start()
            start_daemon(broker.url, db)
            first.result(300)
            second.result(300)
        finally:
            given_up.set()
    assert counts_of(db) == calm_counts(frames, tmp_path)
    assert (status_of(db).accepted, status_of(db).lost_sessions) == (400, 16)


class Outboxes:
    """Many devices at once, each keeping its frame until its receipt comes.

    Real clients would spend minutes writing this many reports to disk.
    """

    def __init__(self, broker):
        self._broker = broker
        self._kept = {}

    def keep(self, frames):
        asking = [bytes([layout.FRAME_WANTING_RECEIPT]) + each[1:] for each in frames]
        for each in asking:
            frame_id = each[layout.ID_OFFSET : layout.HEADER_BYTES]
            self._kept[layout.receipt_topic(PLAN.fleet, frame_id)] = each
        return on_topics(asking)

    def retry_until_confirmed(self):
        client = paho_client(Broker(self._broker.url))
        client.on_message = lambda _client, _data, message: self._kept.pop(message.topic, None)
        client.connect(self._broker.host, self._broker.port)
        client.subscribe(f"tinyldp/{PLAN.fleet}/receipts/+")
        while self._kept:
            resent = list(self._kept.values())[:2000]
            goal, patience = len(self._kept) - len(resent), time.monotonic() + 2
            firehose.publish(self._broker.port, on_topics(resent))
            while len(self._kept) > goal and time.monotonic() < patience:
                client.loop(0.1)
        client.disconnect()


@pytest.mark.timeout(1800)
def test_200_000_frames_through_20_disasters(make_broker, db, start_daemon, tmp_path):
    broker, frames = make_broker("max_queued_messages 300"), noised(200_000)
    outboxes = Outboxes(broker)
    daemon = start_daemon(broker.url, db).wait_for("subscribed")
    for done in range(0, 200_000, 10_000):
        sent = outboxes.keep(frames[done : done + 10_000])
        firehose.publish(broker.port, sent[:2000])
        wait_for_accepted(db, done + 1)
        daemon.end()
        overflows = broker.log().count(OVERFLOW)
        firehose.publish(broker.port, sent[2000:] + sent[::5])
        wait_until(lambda before=overflows: broker.log().count(OVERFLOW) > before, "the overflow")
        broker.kill()
        broker.start()
        daemon = start_daemon(broker.url, db).wait_for("subscribed")
        outboxes.retry_until_confirmed()
    assert counts_of(db) == calm_counts(frames, tmp_path)
    assert (status_of(db).accepted, status_of(db).lost_sessions) == (200_000, 20 * 16)
