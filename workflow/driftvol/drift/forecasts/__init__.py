"""Applying a fitted model to paths: one-step forecasts, smoothing, and simulated futures."""
