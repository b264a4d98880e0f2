"""Density fits under known multiplicative noise."""
