"""Checks that repeated estimates are unbiased and that their intervals are honest.

Every tolerance is four standard errors of its statistic: a false alarm of about 1 in 16,000 for a
fresh seed. The tests that use them are seeded.
"""

import math

import numpy as np

from support.noised import column

SIGMAS = 4


def assert_calibrated(rows, truth, slack=0.0):
    """`rows` are independent estimates of `truth`; stderr may be too large by the share `slack`."""
    runs = len(rows)
    errors = column(rows, "unbiased") - truth
    assert abs(errors.mean()) <= SIGMAS * errors.std() / math.sqrt(runs), "biased"
    ratio = np.sqrt(np.mean(errors**2) / np.mean(column(rows, "stderr") ** 2))
    allowed = SIGMAS / math.sqrt(2 * runs)
    assert 1 - slack - allowed <= ratio <= 1 + allowed, f"errors are {ratio:.2f} of the stderr"
    assert_covers(rows, truth)


def assert_covers(rows, truth):
    covered = np.mean((column(rows, "low") <= truth) & (truth <= column(rows, "high")))
    assert covered >= 0.95 - SIGMAS * math.sqrt(0.95 * 0.05 / len(rows)), f"{covered:.1%} cover"
