"""Models and methods from users' own Python files."""
