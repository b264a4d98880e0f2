"""The parts of the model. Each declares its parameters, and holds its constants as fields."""
