"""Evaluates the Markov chains in fits that version 0.2.0 saved. Nothing here estimates one."""
