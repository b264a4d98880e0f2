"""Planning, running, caching and aggregating the replications of a study."""
