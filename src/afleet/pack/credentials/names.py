"""Classify the name of a variable, key, header or option by the credential that it announces."""

from __future__ import annotations

import re
from functools import lru_cache

from .values import split_words

# A WEAK name, such as `key`, is as often something else, so only a random value counts after it.
NONE = 0
WEAK = 1
SECRET = 2
PASSWORD = 3
# Every name that `classify_name` accepts contains one of these.
STEMS = (
    "pass",
    "pw",
    "psk",
    "secret",
    "token",
    "key",
    "auth",
    "cred",
    "cookie",
    "bearer",
    "sess",
    "sig",
    "pat",
    "sid",
    "dsn",
    "jwt",
    "salt",
    "pepper",
    "seed",
    "mnemonic",
    "phrase",
    "licen",
    "webhook",
    "hmac",
)
_PASSWORD = (
    r"(?:pass(?:w(?:or)?d|wort|phrase|code)|pwd|(?:^| |root|bind|db|admin)pw|\bpsk|mnemonic"
    r"|(?:seed|recovery) phrase|(?:^| |ssh|require|store|key|db|admin|root|user|smtp|my|pg)pass"
    r"|\bpass(?:in|out)|masterauth|rediscli auth)$"
)
_SECRET = (
    r"(?:secret|\bcreds|credentials?|authorization|bearer|\bjwt|\bbasic auth"
    r"|(?:api|access|secret|private|priv|auth|app|application|account|licen[cs]e|signing|encryption|master"
    r"|admin|client|consumer|subscription|service|role|shared|deploy|hmac|webhook|write|ingest|integration"
    r"|routing|server|unseal|recovery|functions|preshared|wifi|wpa|crypto|aes|fernet|stream|sdk) ?key"
    r"|(?:api|access|auth|oauth|refresh|bot|bearer|session|private|personal|secret|security|deploy|admin|app"
    r"|service|vault|github|gitlab|slack|npm|registration|runner|webhook|identity|sas|client) ?token)$"
)
_WEAK = (
    r"(?:token|(?<!mon)(?<!hot)key|auth|authentication|cookie|session|sess(?:ion)? ?id|secrets|passwords"
    r"|\b(?:pat|sid|dsn|salt|pepper|sig|(?:totp|otp|mfa) seed|licen[cs]e|hmac|webhook))s?$|(?:amz"
    r"|goog) signature$"
)
_NOT_SECRET = (
    r"\b(?:public|pub|publishable|cache|sort|primary|foreign|partition|idempotency|object|row|host|site|dedup"
    r"|page|next|continuation|cancel|sync|lock|hash|gpg|pgp|websocket|s 3|max|hashed|by|first|second"
    r"|render|last) (?:key|token|pass|password)s?$|pubkey$"
)
_QUALIFIERS = (
    r"(?: (?:\d+|value|val|str|string|text|data|b|v|base|hex|raw|plain|prod|production|staging|dev|test|live"
    r"|old|new|primary|secondary|default|header|wo))+$"
)
_ATTRIBUTES = (
    r"\b(?:ids?|name|file|path|dir|ur[il]|type|hash|sha|md|digest|checksum|fingerprint|arn|ref|version|uuid"
    r"|commit|format|pattern|regex|chars|alphabet|prefix|endpoint|error|class|algorithm|oid|response)\b"
)


@lru_cache(maxsize=4096)
def classify_name(name: str) -> int:
    full_name = " ".join(split_words(name))
    words = re.sub(_QUALIFIERS, "", full_name)
    if re.search(_NOT_SECRET, words):
        return NONE
    if re.search(r"(?:existing|pull|tls) ?secret$", words):  # the name of a Kubernetes Secret
        return WEAK
    if re.search(_PASSWORD, words):
        return PASSWORD
    if re.search(_SECRET, words):
        return SECRET
    if re.search(_WEAK, words):
        # In an environment variable, `_TOKEN` and `_AUTH` have no other meaning.
        return SECRET if name.isupper() and words.endswith((" token", " pat", " auth")) else WEAK
    inner = re.search(r"\b(?:password|secret|token|api ?key|access key|private key)\b(.*)", words)
    return WEAK if inner and not re.search(_ATTRIBUTES, inner[1]) else NONE
