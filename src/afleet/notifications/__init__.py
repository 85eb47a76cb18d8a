"""Post a line to a webhook when something new waits for the operator."""
