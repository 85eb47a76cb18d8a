"""The input of the post-deploy steps."""

from collections.abc import Sequence
from typing import NamedTuple


class PostDeployRequest(NamedTuple):
    """What preceded the steps. The field names are sent between machines, so they must not change."""

    kind: str  # deploy, rollback or uninstall
    files_only: bool = False
    force: bool = False
    claude: str = ""  # the machine's Claude directory, if machines.yaml sets one
    bundle: str = ""  # the digest of the deployed bundle
    unattended: bool = False
    services: Sequence[str] = ()  # the names of those that the fleet repo gives this machine
    plugins: Sequence[Sequence[str]] = ()  # the requirements to install; see pack/client_plugins.py
