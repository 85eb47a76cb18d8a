"""Fake credentials that the secrets guard and the credential scan recognize."""

import hashlib

TOKEN = "ghp_" + hashlib.sha256(b"made up").hexdigest()[:36]
