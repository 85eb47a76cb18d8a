"""What pyinfra does on each machine. Add your own operations at the end."""

try:
    from afleet.provision.entry import converge
except ModuleNotFoundError as error:
    raise SystemExit(
        f"This pyinfra cannot import afleet ({error}). Run `afleet deploy`, or afleet's own pyinfra:\n"
        "  ~/.local/share/afleet/venv/bin/pyinfra inventory/hosts.py deploy/site.py\n"
        "setup.sh also links that as `afleet-pyinfra` when you have a pyinfra of your own."
    ) from None

converge(__file__)
