"""The syntax after a label: the separator, and where the value starts and ends."""

from __future__ import annotations

import re

from . import values

MAX_VALUE_LENGTH = 160  # only this many characters of a value are rated, which bounds the work for each label
_QUOTE = r"""\\{0,3}["'`]"""
SEPARATOR = re.compile(
    # The name and the value are two fields: XML attributes, a plist, Kubernetes `env`, an HCL variable.
    rf"(?P<field>(?:{_QUOTE})?[\s,{{+]{{1,40}}(?:type ?= ?string\s{{1,20}})?(?:{_QUOTE})?(?i:value|default"
    rf"|content)"
    rf"(?:{_QUOTE})? {{0,20}}[:=] {{0,3}}|</(?:key|name)>\s{{0,40}}<(?:string|value)>)"
    r"""|(?P<element>(?:\\?"|(?: [\w:-]{1,30}=\\?"[^"\n]{0,60}"){0,3})>\s{0,40}(?:<!\[CDATA\[|<value>)?"""
    r"""(?=[^<]{1,200}<|[\w+/=.-]{200}|[^\]]{1,200}\]\]))"""
    rf"|(?:{_QUOTE})?(?:\]|\[\d*\]|\*\*)?(?:"
    r"(?P<block>: {1,3}[|>][+-]?[ \r]{0,3}\n[+ \t]{1,40}|[ \t]{0,3}[:=] ?[(\[]?[ \r]{0,3}\n[+ \t]{0,40})"
    r"|(?P<typed>(?: ?: ?[&\w\[\]|.' ]{2,30}?| string| text| As String) {1,3}= {1,3})"
    r"|(?P<compared> {0,3}(?:[!=]==?|\)? (?:\|\||\?\?|or|\?:)) {0,3})"
    r"|(?P<assigned>[ \t]{0,40}(?::=|=>|\?=|->|<-|:-|=|:(?!:)(?:\*\*)?|\uff1a|\u2192|%3[Dd])[ \t]{0,40})"
    rf"|(?P<argument>,\s{{0,40}}(?=[bru@]?{_QUOTE})|\((?=[bru@]?{_QUOTE}))"
    r"|(?P<cell> {1,40}\| {1,40})"
    r"|(?P<spaced>[ \t]{1,40}(?:\\\r?\n[ \t]{0,40})?|\r?\n[ \t]{0,40}- ))"
)
# A call or a list around a string literal. Around anything else, it is an expression.
_WRAPPER = (
    r"(?:(?:(?:new )?[\w.:]{0,30}(?:Secret\w{0,6}|[sS]tring|from|byte|Some)\(|\[)"
    rf"(?=[bru@]?{_QUOTE}))?"
)
_SCHEME = (
    r"(?P<scheme>(?i:bearer|basic|token|bot|key|oauth|ssws|splunk|digest|ntlm|negotiate|\w{2,12}-?key) +)?"
)
_VALUE = re.compile(
    rf"{_WRAPPER}(?:[bru@]?(?P<quote>\"\"\"|{_QUOTE})(?:(?i:bearer|basic|token|bot|api-?key) +)?"
    rf"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){{0,{MAX_VALUE_LENGTH}}})"
    rf"""|{_SCHEME}(?P<bare>[^\s"'`\\]{{1,{MAX_VALUE_LENGTH}}}))"""
)
_END_OF_BARE_VALUE = re.compile(
    r"&[\w.\[\]-]{1,40}=|&&|&amp;|[;,][A-Za-z_ ][\w .-]{1,30}[=:(]|;(?:var|let|const|return)$|</|\]\]>|<br"
    r"|:\*\)?$"
)
_CODE = re.compile(
    r"[&*!@$:-]{0,2}[A-Za-z_][\w.:$>?!-]*(?:[(\[]|<[A-Za-z])|this\.#|!{0,2}[(\[{]"
    r"|[&*!@:]{1,2}[A-Za-z_.]+$|/\^"
)
_REFERENCE = re.compile(
    r"[$@]?[A-Za-z_]\w*(?:(?:[?!]?\.|::|->)[A-Za-z_]\w*)+!?$|[A-Z][A-Z\d]*(?:_[A-Z\d]+)+$"
)


def read_value(text: str, position: int) -> tuple[int, str, str]:
    """Return the offset, the text and the opening quote or auth scheme of the value at `position`."""
    match = _VALUE.match(text, position)
    if not match:
        return position, "", ""
    if match["quote"]:
        return match.start("quoted"), match["quoted"], match["quote"]
    value = match["bare"]
    if end := _END_OF_BARE_VALUE.search(value):
        value = value[: end.start()]
    value = value.rstrip(".,;:")
    for opening, closing in ("()", "[]", "{}", "<>", "()"):
        if opening not in value:
            value = value.rstrip(closing + ",;")
    return match.start("bare"), value, match["scheme"] or ""


def extend_value(text: str, start: int, end: int) -> int:
    """Return the true end offset of a value that `read_value` may have truncated to `MAX_VALUE_LENGTH`."""
    if end - start < MAX_VALUE_LENGTH - 4:
        return end
    continuation = re.compile(r"""[^\s"'`\\<&;,]*""").match(text, end)
    return continuation.end() if continuation else end


def is_expression(value: str) -> bool:
    if _CODE.match(value):
        # A generated password can hold a bracket too, but has no identifier before it.
        head = re.split(r"[(\[{<]", value)[0]
        return not (re.search(r"\d[A-Za-z]", head) and re.search(r"[!@#$%^&*]", value[1:]))
    return bool(_REFERENCE.match(value)) and not values.is_mixed_case_random(value)
