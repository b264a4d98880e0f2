"""The parts of the model beyond the drift and the diffusion, one in each module."""
