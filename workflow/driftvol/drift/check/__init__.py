"""The model check: simulations of a fit, compared with its data."""
