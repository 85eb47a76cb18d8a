"""The checks of `afleet doctor`, one module for each area."""
