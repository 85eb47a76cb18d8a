"""Import a setup that another tool manages. Each importer returns an `ImportReport`."""
