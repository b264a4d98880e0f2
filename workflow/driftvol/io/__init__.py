"""From users' files and pandas objects to arrays."""
