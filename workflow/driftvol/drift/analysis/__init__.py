"""The bands, fixed points, checks, tables and simulations of a drift result."""
