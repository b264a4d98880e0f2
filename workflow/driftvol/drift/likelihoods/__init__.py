"""The likelihoods of the model: a Gaussian filter, and transitions on a grid."""
