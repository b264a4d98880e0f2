"""Estimators that are given the truth."""
