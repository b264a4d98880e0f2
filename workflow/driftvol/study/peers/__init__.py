"""Estimators of other packages, for comparison."""
