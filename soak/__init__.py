"""A time-limited run of a whole fleet through failures. See docs/development.md."""
