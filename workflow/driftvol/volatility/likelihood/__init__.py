"""Penalised likelihood on blocks of neighbouring returns."""
