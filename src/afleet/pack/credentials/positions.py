"""Credentials that their position identifies: in a URL, a command, a header, a statement or a record."""

from __future__ import annotations

import binascii
import re
from collections.abc import Callable, Iterator

from . import DOUBTFUL, LIKELY, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

# Further words of one command, on its line or on continuation lines.
_WORDS = r"(?:[^\n|;&]|\\\r?\n){0,240}?"
# Between two arguments, in a shell command or in a JSON array.
_GAP = r"""(?:[ \t]{1,9}(?:\\\r?\n\s{0,20})?|\\?["'],\s{0,40})"""
_OPTION = r"""(?<=[\s"'])"""
_USER = r"""(?:\\?["'])?[^\s:"']{0,64}"""
_LITERAL = r"""\\?["'][^"'\n]{1,80}["'], ?"""


def _build_option_pattern(options: str) -> str:
    return rf"{_WORDS}{_OPTION}(?:{options})(?:{_GAP}|=)?(?!-)"


# Programs, and the pattern between the program's name and its password argument.
_COMMANDS = {
    "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlsh mariadb mariadb-dump 7z 7za 7zz rar unrar": (
        rf"{_WORDS}{_OPTION}-h?p(?![\s-])"
    ),
    "sshpass": rf"""(?:(?:{_GAP}|args\\?": ?\[\s{{0,40}}|\\?["']|-v){{1,6}})-p{_GAP}?""",
    "mongo mongosh mongodump mongorestore mongoexport mongoimport login cqlsh crackmapexec nxc evil-winrm "
    "xfreerdp rdesktop useradd usermod cypher-shell couchbase-cli rabbitmqadmin amqp-publish": (
        _build_option_pattern(r"-p(?![a-z])|/p:")
    ),
    "redis-cli valkey-cli keydb-cli redis-benchmark": _build_option_pattern("-a"),
    "sqlcmd bcp osql isql tsql zip unzip zipcloak ipmitool mosquitto_pub mosquitto_sub": (
        _build_option_pattern("-P")
    ),
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd add-generic-password "
    "add-internet-password": _build_option_pattern("-w"),
    "unlock-keychain create-keychain": _build_option_pattern("-p"),
    "snmpwalk snmpget snmpset snmpbulkwalk": _build_option_pattern("-[cAX]"),
    "openssl": rf"{_WORDS}(?:{_OPTION}pass:|{_OPTION}-[kK]{_GAP}|passwd (?:-\w{{1,6}} ){{1,2}}(?!-))",
    "ssh-keygen": _build_option_pattern("-[NP]"),
    "curl http https xh httpie lftp wget etcdctl ab": (
        rf"{_WORDS}{_OPTION}(?:-[a-zA-Z]{{0,4}}[uU]|-[aA]|--(?:proxy-)?user|--auth)(?:{_GAP}|=)?{_USER}[:,](?!//)"
    ),
    "smbclient rpcclient smbget": rf"{_WORDS}{_OPTION}(?:-U|--user)(?:{_GAP}|=)?[^\s%]{{1,64}}%",
    "htpasswd": r" -(?:\w{0,4}n\w{0,4}|\w{1,5}(?: -\w{1,3}){0,3} \S{1,99}) \S{1,64} (?![|>#])",
    "sqlplus expdp impdp rman sqlldr": r"(?: -\w{1,9}| target){0,2} \w{1,40}/(?=[^\s@]{1,99}(?:@|\s|$))",
    "add_user change_password wpa_passphrase": r""" (?:"[^"\n]{1,64}"|\S{1,64}) """,
    "mysqladmin": rf"{_WORDS} password ",
    "vault": (
        r" (?:login|operator unseal)(?: -\S{1,64}){0,4} (?!-)"
        r"(?=[^\s=]{16}|(?=[^\s=]{0,15}\d)[^\s=]{6,15}(?:\s|$))"
    ),
    "nmcli": rf"{_WORDS} (?:(?:connect|hotspot)\b{_WORDS} password|[\w-]{{1,30}}\.psk) ",
    "alias": r" set \S{1,64} https?://\S{1,99} \S{1,64} ",
    "net": r" use(?:r \S{1,64} | [^\n]{1,99}?/user:\S{1,64} | (?:\w: )?\\\S{1,99} (?=\S{1,64} /user:))(?!/)",
    "cmdkey schtasks signtool": rf"{_WORDS} /(?:pass:|rp |p )",
    "convertto-securestring": r" (?:-String )?(?!-)",
    "identified": r"(?i:(?: with \w{1,40})? by(?: password)?) (?=\\?[\"']|\w{0,30}\d)",
    "password": r"(?:(?<=PASSWORD)|(?<=with password)|(?<=encrypted password)) (?=\\?')",
    "snmp-server": " community ",
    "expect": r""" \\?["'][^\n]{0,40}?ass(?:word|phrase)[^\n]{0,9}?["'][\s;{]{1,20}send (?:-- )?""",
    "jwt": r"\.(?:sign|verify|encode|decode)\((?:\w{1,30}|\{[^\n]{0,80}?\}), ?(?=\\?[\"'])",
    "sudo": r" -k?S[^\n<]{0,99}<<< ?",
    "secret variable": r" set [A-Z_]{1,64}[^\n]{0,60}? (?:--body|-b) ",
    "httpbasicauth httpdigestauth basicauth setbasicauth basic_auth networkcredential plaincredentials "
    "usernamepasswordcredentials passwordauthentication login authenticate auth credentials": (
        rf"(?:\(| ?[=:] ?[(\[]){_LITERAL}(?=\\?[\"'])"
    ),
    "getconnection mysqli mysqli_connect pdo": rf"\((?:{_LITERAL}|\$?\w{{1,20}}, ?){_LITERAL}(?=\\?[\"'])",
}
_PIPE_READER = (
    r"\| *(?:sudo (?:-\w+ )*-k?S|(?:sudo )?(?:chpasswd|passwd|kinit|cryptsetup|su\b)"
    r"|[^\n|]{0,160}?(?:--(?:password-stdin|with-token|passphrase-fd|stdin-password)| secret (?:set|put"
    r"|create)))"
)


def _is_password(value: str) -> bool:
    return len(value) > 2 and not values.is_placeholder(value) and not values.is_location(value)


def _is_url_password(value: str) -> bool:
    return _is_password(value) and not re.fullmatch(r"\d{1,5}(?:/.*)?|[A-Z_]+|.*[\[\]{}].*", value)


def _is_token(value: str) -> bool:
    return values.is_random(value) and not values.is_placeholder(value)


def _is_complex_password(value: str) -> bool:
    return (
        _is_password(value) and values.is_complex(value) and not re.search(r"[(\[{<]|^[\w.-]+\.\w+$", value)
    )


def _is_basic_auth(value: str) -> bool:
    try:
        user, colon, password = binascii.a2b_base64(value + "==").decode().partition(":")
    except ValueError:
        return False
    return bool(colon) and (user + password).isprintable() and _is_password(password or user)


# Literals of which the lowercase text must contain one, a pattern whose group 1 is the value, and its test.
_RULES: tuple[tuple[str, str, Callable[[str], bool]], ...] = (
    ("://", r"""://[^\s:/"'<>]{0,64}:([^\s/"'<>`\\]{3,200})@[\w\[$%{<]""", _is_url_password),
    (
        "://",
        r"""://[\w.-]{1,64}:([^\s@"'<>`\\:]{8,100})@[\w.-]+""",
        lambda value: _is_url_password(value) and "/" in value,
    ),
    # A generated password that was not URL-encoded ends at the last `@`. Digits and a slash are a port.
    (
        "://",
        r"""://[\w.-]{0,64}:(?!\d{1,5}[/?#"'`])((?:(?!["'`][,:+]["'`])\S){8,100})@[\w.-]+(?![^\s"'`/:?,;)\\])""",
        lambda value: "://" not in value and values.is_generated_with_symbols(value) and _is_password(value),
    ),
    ("://", r"://([\w.~-]{16,200}):?(?:x-oauth-basic|api_token|[xX])?@", _is_token),
    ("@tcp( @unix(", r"\w:([^\s:\"']{3,100})@(?:tcp|unix)\(", _is_password),
    ("jdbc:oracle", r"jdbc:oracle:\w{1,9}:\w{1,40}/([^\s@]{3,100})@", _is_password),
    (
        "hook",
        r"(?:hooks\.slack\.com/\w{1,12}|discord(?:app)?\.com/api(?:/v\d+)?/webhooks|office(?:365)?\.com/webhook\w{0,2}"
        r"|hooks\.zapier\.com/hooks/catch)/([\w/@-]{12,})",
        lambda value: not values.is_placeholder(value.rpartition("/")[2] or value),
    ),
    (
        "hook /trigger /with/key ping. infura alchemy quiknode /mcp /integrations",
        r"(?:hooks?\b|/trigger|/with/key|ping\.com|infura\.io|alchemy(?:api)?\.\w{2,3}|quiknode\.pro|/mcp/s"
        r"|/integrations?)(?:[\w./-]{0,60}?)/([\w=-]{20,})(?![\w.])",
        lambda value: (
            (_is_token(value) or (value.isalnum() and values.is_complex(value)))
            and not re.fullmatch("[a-f0-9]{40}", value)
        ),  # a commit
    ),
    ("-u", r""" (?:-u|--user)[ =]?["']?([\w-]{16,200}):[xX]?["']?\s""", _is_token),
    # With a user name on the same command line, -p is a password for any program, unless it is a port.
    (
        "-u",
        r"""\s(?:-[uU]|--user(?:name)?)[ =]\S{1,64} (?:-\w \S{1,64} ){0,2}-[pP] ["']?([^\s"']{6,200})""",
        lambda value: _is_complex_password(value) and not re.search(r"^\d+:|[/=]|^[a-z_-]+\d?$", value),
    ),
    (
        "authorization",
        r"""(?i:authorization)\\?["']?: ?\\?["']?[\w-]{2,30} (?:\w{1,40}:|[^\n]{0,300}?(?:response"""
        r"""|Signature)=\\?"?)?"""
        r"([\w+/=.~-]{16,})",
        _is_token,
    ),
    (
        "login appid app_id code licen",
        r"""(?i:\b(?:login|app_?id(?==)|(?:recovery|backup|activation|access) code|licen[cs]e))(?:[ =]"""
        r"""|: | is )["']?"""
        r"(\w{32,200}\b|[A-Za-z0-9]{4,6}(?:-[A-Za-z0-9]{4,6}){1,7}(?![\w.-]))",
        lambda value: _is_token(value.replace("-", "")) and values.is_complex(value),
    ),
    ("pwd={ password={", r"(?i:;\s?pwd|^pwd|;\s?password)=\{([^}\n]{4,100})\}(?:;|$)", _is_complex_password),
    ("code= signature=", r"[?&](?:code|[Ss]ignature)=([\w%+/=.~-]{20,})", _is_token),
    ("bearer", r"\bBearer ([A-Za-z0-9]{24,400})\b", lambda value: not values.is_placeholder(value)),
    ("basic", r"(?i:\bbasic) +([A-Za-z0-9+/]{8,400}={0,2})", _is_basic_auth),
    ("auth", r"""(?i:auth)\\?["']? ?[:=] ?\\?["']?([A-Za-z0-9+/]{8,400}={0,2})""", _is_basic_auth),
    ("auth", r"\bAUTH (?:PLAIN |\w{1,20} )?([^\s\"'`]{8,200})\s*$", _is_complex_password),
    (
        "54 64",
        r"""^[+\s]{0,9}[\w.*-]{1,99}:(?:[56]4\d\d\d?):[\w*-]{1,64}:[\w.@*-]{1,64}:(\S{3,200})\s*$""",
        _is_password,
    ),
    (
        ":*:",
        r"""^[+\s]{0,9}[\w.*-]{1,99}:\*:(?!\d)[\w*-]{1,64}:[\w.@*-]{1,64}:(\S{3,200})\s*$""",
        _is_password,
    ),
    ("$", r"(\$(?:2[aby]|apr1|[156y]|argon2id?)\$[\w./$=,+]{20,})", lambda value: "xxxx" not in value),
    ("kty", r'"(?:d|k|p|q|dp|dq|qi)\\?": ?\\?"([\w-]{22,})', _is_token),
    ("pin", r"\b(?:[A-Z]{1,20}_)?(?:PIN(?: is|:| ?=)|[a-z]{1,20}_pin[:=]) ?[\"']?(\d{4,12})\b", _is_password),
    (
        "login log creds credential sign",
        r"(?i:\b(?:log ?in|creds|credentials|sign in)\b)[\w ,:()*-]{0,40}?[ `][\w.@-]{2,40}`?(?: / |[/:])`?"
        r"([^\s`\"'/:]{6,64}?)[.,`]{0,2}(?:\s|$)",
        lambda value: (
            (_is_complex_password(value) and not value.islower())
            or bool(re.fullmatch(r"[a-z]{5,}\d+!?", value))
        ),
    ),
    (
        "password token key secret",
        r"""\b[Uu]s(?:e|ing) [`"']?([^\s`"']{8,200})[`"']? (?:as|for) (?:\w{1,20} ){0,3}(?:password"""
        r"""|token|key|secret)""",
        lambda value: _is_complex_password(value) and (values.is_random(value) or not value.islower()),
    ),
)
_PROGRAMS: dict[str, list[str]] = {}
for _names, _pattern in _COMMANDS.items():
    for _name in _names.split():
        _PROGRAMS.setdefault(_name, []).append(_pattern)


def find_positional(text: str, lowercase_text: str, confidence: int) -> Iterator[Span]:
    for literals, pattern, is_credential in _RULES:
        if any(literal in lowercase_text for literal in literals.split()):
            for match in re.finditer(pattern, text, re.M):
                if is_credential(match[1]):
                    yield match.start(1), match.end(1), LIKELY
    yield from _find_arguments(text, lowercase_text)
    if "|" in text and ("echo " in text or "printf " in text):
        yield from _find_piped_passwords(text)
    if "cookie" in lowercase_text or " -b " in text:
        yield from _find_cookies(text)
    if "kind: secret" in lowercase_text:
        yield from _find_kubernetes_data(text)
    if confidence <= DOUBTFUL and " -p" in text:
        for match in re.finditer(r" -p ?[\"']?([^\s\"']{6,64})", text):
            if _is_complex_password(match[1]) and not re.search(r"[/:=$_-]|^[a-z]+\d{0,2}\W*$", match[1]):
                yield match.start(1), match.end(1), DOUBTFUL


def _find_arguments(text: str, lowercase_text: str) -> Iterator[Span]:
    for program in _PROGRAMS.keys() & set(re.findall(r"[a-z0-9_-]+", lowercase_text)):
        from . import syntax

        for name in re.finditer(rf"{program}(?<![\w-]{program})(?![\w-])", lowercase_text):
            for pattern in _PROGRAMS[program]:
                if not (match := re.compile(pattern).match(text, name.end())):
                    continue
                start, value, _ = syntax.read_value(text, match.end())
                if program in ("sqlplus", "expdp", "impdp", "rman", "sqlldr"):
                    value = value.partition("@")[0]
                value = re.sub(r"\\? *$", "", value)
                # In a usage line, the argument is an uppercase metavariable.
                if _is_password(value) and not re.fullmatch(r"[A-Z_]+|\d{1,5}(?::\d+)?|[(\[ ,].*", value):
                    yield start, syntax.extend_value(text, start, start + len(value)), LIKELY


def _find_piped_passwords(text: str) -> Iterator[Span]:
    writer = (
        r"""\b(?:echo(?: -\w{1,2})?|printf(?: ["']%s\s{0,2}["'])?) """
        r"""(?:\\?(["'])([^"'\n]{3,200}?)\s{0,2}\\?\1|([^\s"']{3,200})) ?"""
    )
    for match in re.finditer(writer + _PIPE_READER, text):
        group = 2 if match[1] else 3
        value = match[group].partition(":")[2] if match[0].endswith("chpasswd") else match[group]
        if _is_password(value):
            yield match.end(group) - len(value), match.end(group), LIKELY


def _find_cookies(text: str) -> Iterator[Span]:
    header = r"""(?i:cookies?\\?["']?(?: ?[:=,] ?| )| -b )\\?["']?((?:[\w.%-]{1,80}=[^\s;"'\\]*;? ?)+)"""
    for match in re.finditer(header, text):
        for pair in re.finditer(r"(?:^|(?<=[; ]))([\w.%-]+)=([^\s;]{6,})", match[1]):
            is_session = re.search(r"(?i)sess|sid|auth|token|jwt|login|remember", pair[1])
            if _is_token(pair[2]) or (is_session and _is_complex_password(pair[2])):
                yield match.start(1) + pair.start(2), match.start(1) + pair.end(2), LIKELY


def _find_kubernetes_data(text: str) -> Iterator[Span]:
    offset = 0
    for document in text.split("\n---"):
        if re.search(r"kind: Secret\b", document):
            for block in re.finditer(r"(?m)^[+ ]?(?:data|stringData):[ \r]*\n((?:\+? .*\n?)+)", document):
                for entry in re.finditer(r"""(?m)^\+? +[\w.-]+: ["']?([^\s"']{8,})""", block[1]):
                    if _is_password(entry[1]):
                        start = offset + block.start(1)
                        yield start + entry.start(1), start + entry.end(1), LIKELY
        offset += len(document) + len("\n---")
