"""Teams of agents that start from a blueprint."""
