"""Exchange commits and events with the remote, install the pinned version, and deploy locally."""
