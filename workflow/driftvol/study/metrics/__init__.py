"""Metrics of one replication, and their Monte-Carlo means."""
