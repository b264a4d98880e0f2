"""Processes, their simulators and their true curves."""
