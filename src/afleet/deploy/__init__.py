"""Plan and apply a deploy, on this machine or over SSH."""
