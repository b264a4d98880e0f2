"""What follows from a drift result: bands, fixed points, checks, tables and simulations."""
