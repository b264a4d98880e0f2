"""The filter, the smoother, and the estimation of the parameters."""
