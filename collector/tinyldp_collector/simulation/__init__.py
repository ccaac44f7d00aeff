"""A simulated fleet, through the real kernel and wire format."""

from tinyldp_collector.simulation.fleet import Fleet
from tinyldp_collector.simulation.frames import Frames
from tinyldp_collector.simulation.publisher import Delivery

__all__ = ["Delivery", "Fleet", "Frames"]
