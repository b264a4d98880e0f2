"""Lengths of time, in seconds."""

DAY = 86_400.0
YEAR = 365.25 * DAY
