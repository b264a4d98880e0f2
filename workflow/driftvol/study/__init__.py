"""The Monte-Carlo studies: seeds, replications, losses and their aggregation."""
