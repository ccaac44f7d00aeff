"""The accounting library, against Google's dp-accounting and against brute force."""

import itertools
import math

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import accountant, privacy_loss_distribution
from dp_accounting.pld.common import DifferentialPrivacyParameters
from scipy.stats import binom

from tinyldp import InputError
from tinyldp_collector.privacy.accounting import (
    Guarantee,
    advanced_composition,
    basic_composition,
    optimal_composition,
    parallel_composition,
    renyi_composition,
    shuffled_epsilon,
    shuffled_epsilon_closed_form,
)

SCHEDULES = [
    {1 / 64: 10_000},
    {0.125: 365},
    {1.0: 1},
    {4.0: 52},
    {0.25: 100, 1.0: 20},
    {0.125: 365, 0.375: 12, 2.0: 3},
]
GRID = 1 / 64  # every ε above is an exact multiple of it, so dp-accounting rounds nothing


def reference_optimal(reports, delta):
    total = privacy_loss_distribution.identity(GRID)
    for epsilon, count in reports.items():
        one = privacy_loss_distribution.from_privacy_parameters(
            DifferentialPrivacyParameters(epsilon, 0), GRID
        )
        total = total.compose(one.self_compose(count))
    return total.get_epsilon_for_delta(delta)


def reference_renyi(reports, delta, rho=0.0):
    orders = 1 + np.geomspace(1e-3, 1e7, 800)
    ledger = dp_accounting.rdp.RdpAccountant(orders, dp_accounting.NeighboringRelation.REPLACE_ONE)
    for epsilon, count in reports.items():
        coin = dp_accounting.RandomizedResponseDpEvent(2 / (1 + math.exp(epsilon)), 2)
        ledger.compose(coin, count)
    ledger.compose(dp_accounting.ZCDpEvent(rho))
    return ledger.get_epsilon(delta)


@pytest.mark.parametrize("reports", SCHEDULES, ids=str)
@pytest.mark.parametrize("delta", [1e-3, 1e-6])
def test_compositions_agree_with_dp_accounting_and_come_in_order(reports, delta):
    optimal = optimal_composition(reports, delta)
    renyi = renyi_composition(reports, delta)
    assert optimal == pytest.approx(reference_optimal(reports, delta), rel=2e-4)
    assert renyi == pytest.approx(reference_renyi(reports, delta), rel=1e-3)
    assert optimal <= renyi * (1 + 1e-6)
    assert renyi <= advanced_composition(reports, delta) <= basic_composition(reports)


def test_optimal_composition_lies_within_a_step_of_the_theorem_of_kairouz():
    coarse = accountant.advanced_composition(DifferentialPrivacyParameters(0.1, 0), 200, 1e-5)
    assert coarse - 2 * 0.1 < optimal_composition({0.1: 200}, 1e-5) <= coarse


def test_optimal_composition_is_never_below_the_truth_found_by_brute_force():
    epsilons = [0.3, 0.3, 0.3, 0.77, 0.77, 1.234567, 2.0]
    first = np.ones(1)
    for epsilon in epsilons:
        first = np.kron(first, np.array([math.exp(epsilon), 1]) / (1 + math.exp(epsilon)))
    second = first[::-1]
    for delta in (0.3, 0.05, 1e-3):
        bound = optimal_composition({e: epsilons.count(e) for e in epsilons}, delta)
        assert np.maximum(first - math.exp(bound) * second, 0).sum() <= delta
        assert np.maximum(first - math.exp(bound - 0.002) * second, 0).sum() > delta


def test_advanced_composition_is_at_most_the_textbook_formula():
    textbook = 0.1 * math.sqrt(2 * 1000 * math.log(1e6)) + 1000 * 0.1 * math.expm1(0.1)
    assert 0.75 * textbook < advanced_composition({0.1: 1000}, 1e-6) < textbook


def test_renyi_composition_takes_gaussian_reports_too():
    assert renyi_composition({}, 1e-6, rho=0.025) == pytest.approx(1.01407, abs=1e-5)
    mixed = renyi_composition({0.1: 100}, 1e-6, rho=0.5)
    assert mixed == pytest.approx(reference_renyi({0.1: 100}, 1e-6, 0.5), rel=1e-3)


@pytest.mark.parametrize("compose", [advanced_composition, optimal_composition, renyi_composition])
def test_extreme_schedules_stay_finite_and_at_most_the_sum(compose):
    assert compose({}, 1e-6) == 0
    assert compose({1.0: 0}, 1e-6) == 0
    for reports in ({16.0: 5_000_000}, {0.01: 5_000_000, 16.0: 1}, {16.0: 1, 15.0: 1}):
        assert 0 < compose(reports, 1e-12) <= basic_composition(reports)


def test_a_household_composes_and_a_fleet_does_not():
    assert Guarantee(2.0, 1e-6).for_group(3) == Guarantee(6.0, 3e-6)
    assert Guarantee(2.0, 0.5).for_group(3).delta == 1
    fleet = [Guarantee(1.0, 1e-6), Guarantee(4.0), Guarantee(2.0)]
    assert parallel_composition(fleet) == Guarantee(4.0, 1e-6)


def test_the_attackers_bounds_are_what_randomized_response_attains():
    guarantee = Guarantee(math.log(3))  # tells the truth three times in four
    assert guarantee.guess_accuracy() == pytest.approx(0.75)
    assert guarantee.true_positive_rate(0.25) == pytest.approx(0.75)
    assert guarantee.true_positive_rate(0.01) == pytest.approx(0.03)
    assert guarantee.true_positive_rate(0.7) == pytest.approx(0.9)
    assert guarantee.posterior(0.1) == pytest.approx(0.1 * 0.75 / (0.1 * 0.75 + 0.9 * 0.25))
    assert (guarantee.posterior(0), guarantee.posterior(1)) == (0, 1)


def test_delta_is_the_chance_that_the_attacker_is_simply_told():
    guarantee = Guarantee(0.0, 0.1)
    assert guarantee.guess_accuracy() == pytest.approx(0.55)
    assert guarantee.true_positive_rate(0) == pytest.approx(0.1)
    assert guarantee.posterior(0.01) == 1
    assert Guarantee(5000.0).true_positive_rate(1e-9) == 1


def test_shuffling_matches_the_published_reference():
    assert 0.1675 <= shuffled_epsilon(4, 100_000, 1e-6) <= 0.1728
    assert shuffled_epsilon_closed_form(4, 100_000, 1e-6) == pytest.approx(0.5378, abs=5e-5)


def test_shuffling_bound_is_tight_for_the_clone_pair_by_brute_force():
    local, devices, delta = 1.0, 300, 1e-4
    truthful = math.exp(local) / (1 + math.exp(local))

    def true_delta(epsilon):
        total = 0.0
        for clones in range(devices):
            x = np.arange(clones + 2)
            shifted, plain = binom.pmf(x - 1, clones, 0.5), binom.pmf(x, clones, 0.5)
            first = truthful * shifted + (1 - truthful) * plain
            excess = np.maximum(first - math.exp(epsilon) * first[::-1], 0).sum()
            total += binom.pmf(clones, devices - 1, math.exp(-local)) * excess
        return total

    bound = shuffled_epsilon(local, devices, delta)
    assert true_delta(bound) <= delta < true_delta(bound * 0.999)


def test_shuffling_earns_more_in_larger_batches_and_nothing_alone():
    sizes = [1, 10, 1000, 10**5, 10**9]
    bounds = [shuffled_epsilon(4, devices, 1e-6) for devices in sizes]
    assert bounds[0] == 4
    assert all(more >= less > 0 for more, less in itertools.pairwise(bounds))
    assert all(
        shuffled_epsilon(4, n, 1e-6) <= shuffled_epsilon_closed_form(4, n, 1e-6) for n in sizes
    )
    assert shuffled_epsilon(4000, 10**9, 1e-6) == 4000


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: basic_composition({-1.0: 3}), "epsilon"),
        (lambda: basic_composition({math.nan: 3}), "epsilon"),
        (lambda: basic_composition({1.0: 2.5}), "number of reports"),
        (lambda: optimal_composition({1.0: 3}, 0), "delta"),
        (lambda: renyi_composition({}, 1e-6, rho=-1), "rho"),
        (lambda: shuffled_epsilon(1, 0, 1e-6), "devices"),
        (lambda: Guarantee(1.0).for_group(0), "size"),
        (lambda: Guarantee(1.0).posterior(2), "prior"),
        (lambda: Guarantee(math.inf), "epsilon"),
    ],
)
def test_a_meaningless_argument_is_refused_by_name(call, named):
    with pytest.raises(InputError, match=named):
        call()
