"""Trains the digit classifier through a real broker: python -m examples.learning.train

One device is a real client, which fetches each model over MQTT. The others are simulated, each
with one record drawn from the training set, and report through the same C kernel.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tinyldp
from examples.learning import digits
from tinyldp.federated import Participant
from tinyldp_collector.federated import Coordinator
from tinyldp_collector.simulation import Sandbox


def train(
    sandbox: Sandbox, records: digits.Records, cohort: int, rate: float
) -> Iterator[Coordinator]:
    """Run every round with `cohort` new devices, pausing after each."""
    coordinator = Coordinator(
        sandbox.plan,
        "update",
        sandbox.broker.url,
        sandbox.store,
        initial=np.zeros(digits.WEIGHTS),
        apply=lambda weights, average: weights + rate * average.mean,
    )
    coordinator.publish()
    own = records.take(slice(1))
    while not coordinator.finished:
        phone = Participant(sandbox.client(), "update", lambda model: digits.updates(model, own))
        phone.step(timeout=60)
        updates = digits.updates(coordinator.weights, records)
        sandbox.report("update", updates, devices=cohort - 1, round=coordinator.round)
        coordinator.run_round(reports=cohort, timeout=60)
        yield coordinator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=100_000)
    parser.add_argument("--rate", type=float, default=30.0, help="the learning rate")
    options = parser.parse_args()
    plan = tinyldp.load_plan(Path(__file__).with_name("metrics.toml"))
    cohort = max(options.devices // plan.metric("update").rounds, 1)
    training, held_out = digits.load().split()
    with Sandbox(plan) as sandbox:
        for coordinator in train(sandbox, training, cohort, options.rate):
            accuracy = digits.accuracy(coordinator.weights, held_out)
            print(f"round {coordinator.round - 1}: held-out accuracy {accuracy:.1%}", flush=True)


if __name__ == "__main__":
    main()
