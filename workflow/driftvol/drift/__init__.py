"""Estimators of a diffusion's drift. They take arrays and know nothing of models or files."""
