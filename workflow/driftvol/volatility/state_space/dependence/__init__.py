"""The dependence between the volatilities of several series."""
