"""Credentials that their format identifies: issuers' tokens and private key blocks.

The prefixes and lengths are facts from gitleaks' default rules and the issuers' documentation.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from . import CERTAIN, LIKELY, unlabelled, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

# The pattern of a token's body, and the prefixes that it follows.
_PREFIXES = {
    r"[\w-]{16,}(?:\.[\w-]{6,})*": (
        "gh[pousr]_ github_pat_ gl(?:pat|rt|dt|ft|cbt|ffct|imt|agent|oas|ptt|soat|sa)[-_] GR1348941 "
        "sk-(?:ant|proj|or|svcacct|admin|lf)- [sr]k_(?:live|test|prod)_ xox[abeoprs]- xoxe.xox[bp]- xapp- "
        "ya29. GOCSPX- dckr_[po]at_ do[por]_v1_ lin_(?:api|oauth)_ pypi-Ag shp(?:at|ca|pa|ss)_ "
        "sq0(?:atp|csp)- hv[sbr]. dp.(?:pt|st|ct|sa|scim). pscale_(?:tkn|pw|oauth)_ PMAK- NR(?:AK|II|AA|IQ)- "
        "xkeysib- xsmtpsib- tskey- rubygems_ CLOJARS_ sb_secret_ shippo_(?:live|test)_ duffel_(?:test|live)_ "
        "dt0[cs]\\d\\d. FLWSECK(?:_TEST)?- fio-u- HRKU- sm_[aps]at_ tk-us- s-s4t2(?:ud|af)- lsv2_(?:pt|sk)_ "
        "nvapi- tvly- pplx- figd_ CFPAT- CCIP(?:AT|RJ)_ pat-(?:na|eu)\\d- AGE-SECRET-KEY-(?:PQ-)?1 SG. "
        "sha256~ SWMTKN-1- AVNS_ wandb_v1_ pcsk_ whsec_ sntry[su]_ api_org_ signkey-(?:prod|test)-"
    ),
    r"[\w-]{30,}": "AIza 1//0 AQVN",
    r"(?:[A-Za-z0-9]{1,16}[_-]){0,4}[A-Za-z0-9]{20,}[\w-]*": (
        "sk[-_] gsk_ xai- hf_ npm_ ntn_ secret_ r8_ re_ sbp_ sgp_ squ_ sqp_ sqa_ pul- pnu_ rdme_ tfp_ ico- "
        "p8e- fo1_ nf[pcou]_ bk[ua]a_ rnd_ ph[xs]_ vc[pkia]_ napi_ npg_ dapi csk- fw_ jina_ rpa_ afleet_ "
        "key- xaat- waka_ fc- ak_ apify_api_ cf[ua]t_ EZ[AT]K LTAI AKCp cmVmd"
    ),
    r"[\w+/=-]{32,}": "glc_ ops_eyJ fm[12][ar]?_ ABSK bedrock-api-key- AT[AC]TT3 ATBB eyJrIjoi sl.(?:u.)?",
}
_PATTERNS = (
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    r"(?:[sp]k\.)?eyJ[\w-]{8,}(?:\.[\w-]*){2,4}(?<=[\w-]{10})",  # JWT, JWE, Mapbox
    r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",  # 1Password
    r"pat[A-Za-z0-9]{14}\.[a-f0-9]{64}",  # Airtable
    r"[ps]at\.[\w-]{22}\.\w{24}\.\w{20}",  # Harness
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}",  # Terraform Cloud
    r"[\w~.]{3}\dQ~[\w~.-]{30,}",  # Microsoft Entra
    r"(?:bot)?\d{8,12}:A[\w-]{33,}",  # Telegram
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",  # Discord
    r"SK[a-f0-9]{32}\b",  # Twilio
    r"[a-f0-9]{32}-us\d{1,2}\b",  # Mailchimp
    r"EAA(?:[B-Z][A-Za-z0-9]{80,400}|A[\w-]{60})(?![\w+/=])",  # Meta, Square
    r"oy2[a-z0-9]{43}\b",  # NuGet
    r"cio[A-Za-z0-9]{32}\b",  # crates.io
    r"s\.[A-Za-z0-9]{24}\b",  # Vault
    r"v1\.0-[a-f0-9]{24}-[a-f0-9]{100,}",  # Cloudflare
    r"A{21}[A-Za-z0-9]{1,40}%[A-Za-z0-9%]{40,}",  # X
    r"AAAA[\w-]{7}:APA91[\w-]{100,}",  # Firebase
    r"LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFUR|BQUklWQVRF|BFQyBQUklWQVRF|BPUEVOU1NI)[\w+/=]{20,}",  # a key in base64
)
_LONG_RUN = re.compile(r"(?<![\w.+/=~:%-])[\w.+/=~:%-]{20,}", re.A)
_KEY_HEADER = r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}(?:PRIVATE KEY(?: BLOCK)?|OpenVPN Static key V1) ?-{4,5}"
_KEY_FOOTER = r"""[\s"',>#*+-]{0,80}END [A-Za-z0-9 ]{0,50}-{4,5}"""
# One line of a key's body, after any indentation, quoting, comment sign or diff sign.
_KEY_LINE = (
    r"""[\s"',>#*+-]{0,80}(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{0,120}"""
    r"""|([A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/=]+(?=[\s"',>#*+]{0,80}(?:-|=\w{4}\s))))"""
)


@cache
def _compile_tokens() -> re.Pattern[str]:
    prefixed = (
        "(?:{})({})".format("|".join(prefixes.replace(".", r"\.").split()), body)
        for body, prefixes in _PREFIXES.items()
    )
    # A token can follow a URL escape or a short option with no separator.
    boundary = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{2})|(?<=^-[a-z]))"
    return re.compile(f"{boundary}(?:{'|'.join((*prefixed, *_PATTERNS))})", re.A)


def find_tokens(text: str, confidence: int) -> Iterator[Span]:
    for run in _LONG_RUN.finditer(text):
        word = run[0]
        # Dotted names and paths are most of the long runs, and have neither digits nor a long mixed word.
        if not re.search(r"\d|[A-Za-z]{20}|[A-Z]{2}[a-z]{1,2}[A-Z]", word):
            continue
        yield from _find_issued_tokens(word, run.start())
        if confidence <= LIKELY:
            yield from unlabelled.find_random_words(text, run, confidence)


def _find_issued_tokens(word: str, offset: int) -> Iterator[Span]:
    # Every format must end within the window, or be cut by it: a failed match cannot then cost O(n).
    for window_start in range(0, len(word), 1024):
        for match in _compile_tokens().finditer(word, window_start, window_start + 4096):
            body = match[match.lastindex or 0]
            if match.start() >= window_start + 1024:
                break
            if _is_generated(body, match.lastindex == 1) and not _is_inside_blob(word, match.start()):
                end = len(word) if match.end() == window_start + 4096 else match.end()
                yield offset + match.start(), offset + end, CERTAIN


def _is_generated(body: str, has_distinct_prefix: bool) -> bool:
    if values.is_placeholder(body[:200]):
        return False
    if values.is_random(body) or re.fullmatch(r"[A-Z0-9]{20}|A3-.*", body):
        return True
    return has_distinct_prefix and bool(re.search(r"\d{4}|[A-Za-z0-9]{20}", body))


def _is_inside_blob(word: str, index: int) -> bool:
    """Return whether `index` is in the middle of base64 data, where any short prefix occurs by chance."""
    before = word[max(0, index - 40) : index]
    follows_base64 = re.fullmatch(r"[\w+/-]{24,}", before.rpartition("=")[2])
    return bool(follows_base64) and values.is_mixed_case_random(before)


def find_key_blocks(text: str) -> Iterator[Span]:
    if "BEGIN " in text:
        position = 0
        while header := re.compile(_KEY_HEADER).search(text, position):
            position, body = _read_key_body(text, header.end())
            # Source and documentation quote the header with no key after it.
            if len(body) >= 32 and not values.is_placeholder(body[:64]):
                footer = re.compile(_KEY_FOOTER).match(text, position)
                yield header.start(), footer.end() if footer else position, CERTAIN
    if "Private-Lines:" in text:
        for header in re.finditer(r"Private-Lines: \d+\s+", text):
            end, body = _read_key_body(text, header.end())
            if body:
                yield header.end(), end, CERTAIN


def _read_key_body(text: str, position: int) -> tuple[int, str]:
    """Return the end offset and the base64 text of the key body that starts at `position`."""
    lines = []
    while line := re.compile(_KEY_LINE).match(text, position):
        position = line.end()
        lines.append(line[1] or "")
    return position, "".join(lines)
