"""Fixtures that every test may use."""

from hypothesis import HealthCheck, settings

from support.broker import broker, make_broker

__all__ = ["broker", "make_broker"]

# Seeded, and never judged by the clock.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
