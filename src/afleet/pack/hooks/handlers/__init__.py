"""The hook handlers. HANDLERS in the parent package maps events to them."""
