"""The public fits: an estimator, with the record of its data and ways to look at it."""
