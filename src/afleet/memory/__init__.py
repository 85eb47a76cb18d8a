"""Notes, decisions and their search. Handovers are in pack/memory/."""
