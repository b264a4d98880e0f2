"""The inputs of the estimators."""
