"""Numerical pieces that both problems share."""
