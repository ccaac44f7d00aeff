"""Evidence for the privacy claim: exact audits, attacks on real frames, and accounting."""
