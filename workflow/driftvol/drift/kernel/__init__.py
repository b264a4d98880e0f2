"""The Nadaraya-Watson estimator, with bandwidths chosen by LOO-CV or PCO."""
