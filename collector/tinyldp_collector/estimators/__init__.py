"""Estimators: pure functions from counts of outputs to answers, one module for each kind."""

from __future__ import annotations

import importlib
from functools import lru_cache
from typing import TYPE_CHECKING

from tinyldp_collector.estimators.base import Estimator, Query

if TYPE_CHECKING:
    from tinyldp.plan import Metric

__all__ = ["Estimator", "Query", "estimator_for"]


@lru_cache(maxsize=1024)
def estimator_for(metric: Metric) -> Estimator:
    """The estimator for one version of a metric: `ESTIMATOR` in the module named for its kind."""
    module = "memoized" if metric.mechanism.startswith("memoized") else metric.kind
    estimator: type[Estimator] = importlib.import_module(f"{__name__}.{module}").ESTIMATOR
    return estimator(metric)
