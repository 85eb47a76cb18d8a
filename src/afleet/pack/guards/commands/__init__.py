"""The command guard, which applies the operator's rules under `commands:` in hooks.yaml."""
