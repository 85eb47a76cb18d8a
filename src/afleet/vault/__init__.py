"""age keys, encryption, and the storage and delivery of secrets."""
