"""The Mellin deconvolution estimator of Brenner Miguel (2022)."""
