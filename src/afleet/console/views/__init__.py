"""Read models for the console's pages."""
