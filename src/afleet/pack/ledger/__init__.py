"""A machine's append-only log of events, and the state tables that the events are folded into.

An event's kind is `topic.verb`. A topic is a module with these members:

    SCHEMA
        The statements that create its state tables, whose names start with the topic's name.
    fold_event(db, event)
        Apply one event to the tables. Every order of the events must give the same state.
    fold_batch(db, events), optional
        Apply the events that can be applied faster in bulk, and return the others.
    run_post_commit_effects(ledger, events), optional
        Perform the side effects of committed events, such as writing flag files.
    find_prunable_events(ledger, events, before), optional
        Return the ids of the events that a prune may drop.
    find_needed_events(ledger, pruned), optional
        Return the `pruned` events that a concurrent event still depends on.

Events of an unknown topic are stored, and are folded after an upgrade to a release that has the topic.
"""

# Topic name -> module, relative to the pack. The names and their order are stored in the database.
TOPICS = {
    "memory": "memory.topic",
    "mail": "mail.topic",
    "machines": "status.machines",
    "agents": "status.agents",
    "health": "status.health",
    "auto_memory": "auto_memory.topic",
    "guards": "guards.topic",
}
DIRECTORY = "/ledger"  # below the state directory
# Meta key: true while free pages may hold dropped events, which can repeat the text of a forgotten entry.
NEEDS_VACUUM_KEY = "needs vacuum"
FORMAT = 1  # the version of the event format, in the database and on a transport
FOLD_VERSION = 10  # increment it when a SCHEMA or a fold changes, to have the state tables rebuilt
