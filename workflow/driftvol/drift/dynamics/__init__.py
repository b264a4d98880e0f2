"""Derived quantities and simulated paths of a fitted drift and diffusion."""
