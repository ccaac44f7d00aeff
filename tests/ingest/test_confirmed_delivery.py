"""Real clients against a broker that drops messages and is killed, and a collector that is too.

Each report costs a client several writes, so the full 200,000 take minutes: CHAOS_FRAMES=200000.
"""

import os
import threading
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
    on_topics,
    status_of,
    wait_for_accepted,
    wait_until,
)
from tinyldp.errors import DeliveryError
from tinyldp.outbox import Outbox

FRAMES = int(os.environ.get("CHAOS_FRAMES", 2000))
PER_DEVICE = 200
DISASTERS = min(20, FRAMES // 1000)
OVERFLOW = "messages are being dropped"


def device_with_reports(state, broker):
    """A client, and the frames that it has queued."""
    tinyldp.provision(PLAN, state)
    client = tinyldp.Client(PLAN, state, broker.url, confirm=True, capacity=PER_DEVICE)
    for number in range(PER_DEVICE):
        client.report("mode", LABELS[number % len(LABELS)])
    outbox = Outbox(f"{state}.outbox", PER_DEVICE)
    return client, [outbox.get(number).frame for number in outbox.numbers()]


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_nothing_is_lost_or_doubled(make_broker, db, start_daemon, tmp_path):
    broker, frames, given_up = make_broker("max_queued_messages 5"), [], threading.Event()

    def run_device(number):
        client, queued = device_with_reports(tmp_path / f"{number}.state", broker)
        frames.extend(queued)
        with suppress(OSError):
            firehose.publish(broker.port, on_topics(queued[::5]))
        with client:
            while client.pending() and not given_up.wait(0.05):
                with suppress(DeliveryError):
                    client.flush()

    daemon = start_daemon(broker.url, db).wait_for("subscribed")
    devices, pool = [], ThreadPoolExecutor(3)
    numbers = range(FRAMES // PER_DEVICE)
    try:
        for disaster in range(DISASTERS):
            devices += [pool.submit(run_device, each) for each in numbers[disaster::DISASTERS]]
            wait_for_accepted(db, (len(devices) - 4) * PER_DEVICE)
            overflows = broker.log().count(OVERFLOW)
            daemon.end()
            # One more device, so that there is certainly something to overflow with.
            devices.append(pool.submit(run_device, len(numbers) + disaster))
            wait_until(lambda before=overflows: broker.log().count(OVERFLOW) > before, "overflow")
            broker.kill()
            broker.start()
            daemon = start_daemon(broker.url, db).wait_for("subscribed")
        for device in devices:
            device.result()
    finally:
        given_up.set()
        pool.shutdown(cancel_futures=True)
    status = status_of(db)
    print(status)
    assert counts_of(db) == calm_counts(frames, tmp_path)
    assert (status.accepted, status.refused) == (len(devices) * PER_DEVICE, 0)
    assert status.lost_sessions >= 16 * DISASTERS
