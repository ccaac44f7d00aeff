"""A gateway that hides from the collector who sent each frame, when, and in what order."""
