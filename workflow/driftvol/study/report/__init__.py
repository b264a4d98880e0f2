"""Figures and tables, from aggregated data only."""
