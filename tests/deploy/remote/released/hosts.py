"""pyinfra's view of machines.yaml. To add a machine, edit that file or run `afleet machine add`."""

try:
    from afleet.provision.entry import machines
except ModuleNotFoundError as error:
    raise SystemExit(
        f"This pyinfra cannot import afleet ({error}). Run `afleet deploy`, or afleet's own pyinfra:\n"
        "  ~/.local/share/afleet/venv/bin/pyinfra inventory/hosts.py deploy/site.py\n"
        "setup.sh also links that as `afleet-pyinfra` when you have a pyinfra of your own."
    ) from None

all = machines(__file__)
