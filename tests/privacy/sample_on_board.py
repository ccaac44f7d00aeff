"""Writes outputs of the pure-Python kernel to a file, on CPython or MicroPython."""

import json
import sys
from binascii import unhexlify

sys.path.insert(0, sys.argv[1])

from tinyldp.input import Input
from tinyldp.kernel import Generator
from tinyldp.metric import Metric

with open(sys.argv[2]) as file:
    job = json.load(file)
randomizer = Metric(job["definition"], job["fingerprint"]).randomizer()
value, group, missing, data, secret = job["input"]
encoded = Input(value, group, missing, unhexlify(data), unhexlify(secret))
draw = Generator(unhexlify(job["seed"])).draw
with open(sys.argv[3], "wb") as file:
    for _ in range(job["count"]):
        file.write(randomizer.randomize(encoded, draw))
