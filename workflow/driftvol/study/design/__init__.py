"""The config, its validation, and its expansion into cells and jobs."""
