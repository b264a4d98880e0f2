"""Estimation problems: simulating a dataset, and the loss of an estimate."""
