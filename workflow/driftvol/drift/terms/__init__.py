"""The spaces of functions in which curves are fitted, and their priors."""
