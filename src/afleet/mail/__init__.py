"""Mail addresses, rules and the mailbox. Storage and delivery to sessions are in pack/mail/."""
