"""Forecasts of returns: their laws, value at risk and expected shortfall."""
