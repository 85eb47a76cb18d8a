"""The operations behind `afleet secret`. Keys and encryption are in vault/."""
