"""Fitting the model: initial values, Fisher scoring, and the selection of components."""
