"""Conversions of earlier file formats to the current one, on records and before any object exists.

They hold the constants and formulas of those formats, which must never change. They import no
estimator, so that estimators can.
"""
