"""Several fleets on one machine."""
