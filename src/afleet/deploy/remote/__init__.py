"""Deploy through pyinfra: to SSH machines, and locally to install software or run the user's operations."""
