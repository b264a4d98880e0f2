"""Scoring forecasts from rolling fits: the windows, a baseline, and tests of coverage."""
