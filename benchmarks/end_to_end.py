"""Sends a file of labels and counts through `simulate`, Mosquitto and `collect`.

Usage: python benchmarks/end_to_end.py emoji_counts.csv [--bundle N]
Exits 1 unless exactly one report arrives for each counted occurrence.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tinyldp_collector.local_broker import LocalBroker

TINYLDP = [sys.executable, "-m", "tinyldp_collector"]
PLAN = """
fleet = "keyboards"
period = "1d"
budget.per_period = 4
metrics.label = {kind = "category", epsilon = 4, values_file = "labels.txt"}
"""


def answer(*arguments):
    return json.loads(subprocess.check_output([*TINYLDP, *arguments, "--format", "json"]))


def wait_until_subscribed(broker, collector):
    while "tinyldp/keyboards/reports/" not in broker.log():
        if collector.poll() is not None:
            sys.exit("the collector did not start")
        time.sleep(0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--column", default="Emoji")
    parser.add_argument("--count-column", default="Occurrences")
    parser.add_argument("--bundle", default="1000")
    options = parser.parse_args()
    with options.file.open(encoding="utf-8", newline="") as file:
        counts = {
            row[options.column]: int(row[options.count_column]) for row in csv.DictReader(file)
        }
    with tempfile.TemporaryDirectory() as scratch, LocalBroker("log_type subscribe") as broker:
        plan, store = Path(scratch, "plan.toml"), ["--store", Path(scratch, "counts.db")]
        plan.write_text(PLAN)
        plan.with_name("labels.txt").write_text("\n".join(counts), "utf-8")
        source = ["--input", options.file, "--column", options.column]
        source += ["--count-column", options.count_column, "--bundle", options.bundle]
        with subprocess.Popen(
            [*TINYLDP, "collect", plan, "--broker", broker.url, *store]
        ) as daemon:
            try:
                wait_until_subscribed(broker, daemon)
                start = time.monotonic()
                answer("simulate", plan, "label", *source, "--broker", broker.url)
                seconds = time.monotonic() - start
            finally:
                daemon.terminate()
        reports, status = answer("estimate", "label", *store)["reports"], answer("status", *store)
    print(
        f"{sum(counts.values()):,} devices, {reports:,} reports, {status['duplicate']} duplicate, "
        f"{status['refused']} refused, in {seconds:.1f} s"
    )
    return 0 if reports == sum(counts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
