"""The test-first guard, which requires a failing test before a source change."""
