"""A script: claim and finish messages as one agent. Prints each id, and "lost" for each lost claim.

Arguments: the state directory, the agent's name and the fleet repo. It starts once stdin is closed.
"""

import sys

from afleet.mail import claims
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import agent_inbox
from afleet.pack.mail import commands as mail_commands
from afleet.pack.status import agents


def main(state_directory, agent_name, root):
    def claim_and_print_loss(arbiter, key, claimant):
        winner = claims.claim_message(root, arbiter, key, claimant)
        if winner != claimant:
            print("lost")
        return winner

    # With no exchange, this ledger never receives other agents' claims, so only the arbiter separates them.
    ledger_connection.schedule_exchange = lambda: None
    ledger = Ledger(state_directory, agent_name)
    ledger.db.execute("PRAGMA synchronous = OFF")
    agent = agents.get_agent(ledger, agent_name)
    print("ready", flush=True)
    sys.stdin.read()
    while messages := agent_inbox.receive_messages(ledger, agent, claim_and_print_loss):
        for message in messages:
            print(message["id"])
            mail_commands.mark_message(ledger, message["id"], "done", "agent:" + agent["id"])


if __name__ == "__main__":
    main(*sys.argv[1:])
