"""The state-space estimator: a hidden Markov model of log V with a free stationary density."""
