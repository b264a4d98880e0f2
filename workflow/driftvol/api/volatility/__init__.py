"""Fits of the law and the dynamics of volatility."""
