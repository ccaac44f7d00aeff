"""Times one peer library's protocols. peers.py runs this in that library's own environment.

Usage: python peer_protocols.py LIBRARY VALUES.npy LABELS EPSILON
Prints a JSON line for each protocol: its name, its CPU seconds and its unbiased shares.
"""

import json
import math
import sys
import time

import numpy as np

# multi-freq-ldpy's aggregators take a list, and 100,000 unary reports would fill 2 GB.
CHUNK = 10_000


def pure_ldp(values, labels, epsilon):
    from pure_ldp import frequency_oracles as oracles

    hadamard = oracles.HadamardResponseServer(epsilon, labels)
    protocols = {
        "randomized response": (
            oracles.DEClient(epsilon, labels),
            oracles.DEServer(epsilon, labels),
        ),
        "Hadamard response": (
            oracles.HadamardResponseClient(epsilon, labels, hadamard.get_hash_funcs()),
            hadamard,
        ),
        "optimized unary encoding": (
            oracles.UEClient(epsilon, labels, use_oue=True),
            oracles.UEServer(epsilon, labels, use_oue=True),
        ),
    }
    from_one = [value + 1 for value in values]
    for name, (client, server) in protocols.items():
        start = time.process_time()
        for value in from_one:
            server.aggregate(client.privatise(value))
        counts = server.estimate_all(range(1, labels + 1), suppress_warnings=True)
        yield name, time.process_time() - start, np.asarray(counts) / len(values)


def multi_freq_ldpy(values, labels, epsilon):
    from multi_freq_ldpy.pure_frequency_oracles import SS, UE

    odds = math.exp(epsilon)
    size = round(labels / (odds + 1))
    inside = size * odds / (size * odds + labels - size)
    protocols = {
        "subset selection": (
            lambda value: SS.SS_Client(value, labels, epsilon),
            lambda reports: SS.SS_Aggregator_MI(reports, labels, epsilon),
            lambda reports: np.bincount(np.concatenate(reports), minlength=labels),
            (inside, (size - inside) / (labels - 1)),
        ),
        "optimized unary encoding": (
            lambda value: UE.UE_Client(value, labels, epsilon, True),
            lambda reports: UE.UE_Aggregator_MI(reports, epsilon, True),
            sum,
            (0.5, 1 / (odds + 1)),
        ),
    }
    for name, (randomize, aggregate, support, (true_rate, false_rate)) in protocols.items():
        aggregate([randomize(0), randomize(1)])  # numba compiles here, outside the timing
        seconds, supported = 0.0, np.zeros(labels)
        for first in range(0, len(values), CHUNK):
            start = time.process_time()
            reports = [randomize(value) for value in values[first : first + CHUNK]]
            aggregate(reports)
            seconds += time.process_time() - start
            # The library clips its answer, so the unbiased one is worked out here, untimed.
            supported += support(reports)
        yield name, seconds, (supported / len(values) - false_rate) / (true_rate - false_rate)


def main(library, values_path, labels, epsilon):
    protocols = {"pure-ldp": pure_ldp, "multi-freq-ldpy": multi_freq_ldpy}[library]
    values = np.load(values_path).tolist()
    for name, seconds, shares in protocols(values, int(labels), float(epsilon)):
        print(json.dumps({"protocol": name, "seconds": seconds, "shares": shares.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
