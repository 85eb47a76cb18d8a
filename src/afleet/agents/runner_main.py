"""`python -m afleet.agents.runner_main ID`, which the supervisor starts for each headless agent."""

import sys
from contextlib import closing
from functools import partial

from afleet.agents import transcripts
from afleet.agents.runner import Runner
from afleet.agents.settings import resolve_settings
from afleet.logs import log_to_file
from afleet.mail import claims
from afleet.pack import machine_config
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.paths import get_local_paths
from afleet.repo import inventory, settings


def run_agent(agent_id: str) -> None:
    enrolment = machine_config.read_config()
    if not enrolment:
        raise AfleetError("This machine has no fleet repo. Run `afleet init` or `afleet join`.")
    root = enrolment[1]
    agent_settings = resolve_settings(settings.read_setting(root, "agents", inventory.AGENTS))
    with closing(ledger_connection.open_ledger()) as ledger:
        Runner(ledger, agent_id, agent_settings, partial(claims.claim_message, root)).run()


def main(agent_id: str) -> None:
    try:
        with log_to_file("runner"):
            run_agent(agent_id)
    except AfleetError as error:
        transcripts.append_entry(get_local_paths().state, agent_id, "error", str(error))
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
