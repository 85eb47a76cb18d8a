"""pyinfra's view of machines.yaml. To add a machine, edit that file or run `afleet machine add`.

Each overlay and label is also a group, for `--limit`, `host.groups` and group_data/.
"""

try:
    from afleet.provision.entry import machines
except ModuleNotFoundError as error:
    raise SystemExit(
        f"This pyinfra cannot import afleet ({error}). Run `afleet deploy`, or afleet's own pyinfra:\n"
        "  afleet-pyinfra inventory deploy/"
    ) from None

all = machines(__file__)
