"""What follows from a fitted drift and diffusion: derived quantities and simulated paths."""
