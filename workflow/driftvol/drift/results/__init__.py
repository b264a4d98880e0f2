"""The results of the default estimator."""
