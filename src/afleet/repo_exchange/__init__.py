"""Fetch, merge and push the fleet repo's commits, for `sync` and `join`."""
