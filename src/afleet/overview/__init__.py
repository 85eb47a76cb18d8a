"""The state of the fleet, as every interface shows it. Reads are offline and thread-safe."""
