"""Estimators of the stationary density of a stochastic variance."""
