"""Checks of the sources' theorems against the results of ordinary studies."""
