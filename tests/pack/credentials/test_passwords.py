"""Generated passwords, and the source code and templates that resemble them."""

import json
import random
import string

import pytest

from afleet.pack.credentials import DOUBTFUL, MASK, find_spans, mask_credentials
from afleet.pack.credentials.files import CREDENTIAL_FILE, classify_file
from afleet.pack.credentials.variables import extract_credential

PASSWORD = "Kx9mQ2" + "vL7pZq"
PRINTABLE = string.ascii_letters + string.digits + string.punctuation


def generate_passwords(alphabet, length):
    generator = random.Random(length)
    return ["".join(generator.choices(alphabet, k=length)) for _ in range(500)]


@pytest.mark.parametrize("length", [16, 20, 32])
@pytest.mark.parametrize("template", ["export DB_PASSWORD='{}'", "  password: '{}',", "client_secret = '{}'"])
def test_random_printable_password_is_masked_whole(template, length):
    passwords = generate_passwords(PRINTABLE.replace("'", ""), length)
    assert [
        value for value in passwords if mask_credentials(template.format(value)) != template.format(MASK)
    ] == []


@pytest.mark.parametrize("length", [16, 20, 32])
def test_random_printable_password_is_found_in_json_and_in_a_server_variable(length):
    passwords = generate_passwords(PRINTABLE, length)
    assert [value for value in passwords if extract_credential("DB_PASSWORD", value) != value] == []
    expected = json.dumps({"password": MASK})
    assert [
        value for value in passwords if mask_credentials(json.dumps({"password": value})) != expected
    ] == []


@pytest.mark.parametrize(
    ("template", "password"),
    [
        ("export DB_PASSWORD='{}'", "Zq8{mK2}" + "vL7p"),
        ("DB_PASSWORD={}", "Zq8{mK2}" + "vL7p"),
        ("export DB_PASSWORD='{}'", "TSJ?S0Sw5UQ" + "%s^vzU9Kk"),
        ("export DB_PASSWORD='{}'", "{L^d7SU+qeaG" + "(6n*yb22"),
        ('DB_PASSWORD="{}"', "p@ss " + "w0rd(9)!"),
        ("postgres://bob:{}@db.corp.io/app", "a9/Kd@" + "8x#Lq"),
        ("password: {}", "j[K72Kee" + "84%P"),
        ("DB_PASSWORD={}", "e$eE6II3&X[" + "tm-sE]_]*"),
        ("vault login {}", PASSWORD),
        ("vault login -no-print {}", PASSWORD),
        ("nmcli dev wifi connect Home password {}", "marma" + "lade"),
        ("nmcli dev wifi connect Home password {} ifname wlan0", PASSWORD),
        ("password: {}", "Blue4" + "Otter"),
        ("password: {}, user: bob", "Blue4" + "Otter"),
        ("password: {},", PASSWORD),
        ("Password={};", "Blue4" + "Otter"),
        ('secret: Buffer.from("{}"),', PASSWORD),
    ],
)
def test_password_is_masked_whole(template, password):
    assert mask_credentials(template.format(password)) == template.format(MASK)


NOT_CREDENTIALS = r"""
password: z.string().min(8),
password: Joi.string().min(8).required(),
apiKey: z.string().min(1),
secret: Buffer.from(x).slice(0,16),
password=getPw(a1,b2)[0])
secret: this.#k1[i%2]
private_key = MLDSA44Ed25519PrivateKey(
_RFC9110_TOKEN = re.compile(r"^[!#$%&'*+.^_`|~0-9A-Za-z]+$")
token: Uint8Array;
auth: OAuth2Client;
function sign(secret: Uint8Array, auth: OAuth2Client) {
privateKey?: Uint8Array | null
password: user1Password,
login({ password: user1Password })
const password = user1Password;
existingSecret: postgres16-auth
const noCreds = !(creds.token || creds.username)
const UNEXPECTED_TOKEN = /^Unexpected token/i
"password": "Contraseña",
"confirmPassword": "Confirmar contraseña",
"password": "Wachtwoord",
"password": "Пароль",
password = "${DB_PW}"
password = "${a}:${b}"
password = "{user}_{s3Key}"
password = "%s:%s"
password = "%(db_pw)s"
password = "$(cat ~/.k8s/pw)"
password = "{{ .Values.db.pw | b64enc }}"
password = "${ENV}-k8s-db"
password: "^(?=.*[A-Z])(?=.*\d).{8,}$"
api_key = "sk-Ab3...E9fG"
secret = "~/.k8s/tmpA8xQ2z"
http://localhost:3000/a9/Kd@8x#Lq@b.c
vault login fails on the build host
vault login -method=userpass username=bob2
nmcli asks for the password again
""".strip().split("\n")


@pytest.mark.parametrize("line", NOT_CREDENTIALS)
def test_source_code_is_not_flagged_at_the_strict_level(line):
    assert find_spans(f"{{\n  {line}\n}}", DOUBTFUL) == []


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("password.txt", PASSWORD, CREDENTIAL_FILE),
        ("db_password", "walrus", CREDENTIAL_FILE),
        (".api-key", PASSWORD, CREDENTIAL_FILE),
        ("token", PASSWORD, CREDENTIAL_FILE),
        ("secrets/db", PASSWORD, CREDENTIAL_FILE),
        ("passphrase.txt", "correct horse battery staple", CREDENTIAL_FILE),
        ("password.txt", "<paste it>", ""),
        ("password.txt", "Ask the team lead for it.", ""),
        ("password.txt", "", ""),
        ("password.js", "module.exports=require('./pw2')", ""),
        ("get-password", "#!/bin/sh\npass show db", ""),
        ("key.txt", "customer_id", ""),
    ],
)
def test_file_with_only_a_password_is_classified(tmp_path, name, content, expected):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{content}\n")
    assert classify_file(str(path)) == expected


@pytest.mark.slow
def test_adopt_skips_a_password_file(machine):
    machine.write(".claude/skills/s/SKILL.md", "password: z.string().min(8),\n")
    file_names = ("password.txt", "db_password")
    for name in file_names:
        machine.write(f".claude/skills/s/{name}", f"{PASSWORD}\n")
    output = machine.run_afleet("adopt", "--yes", "--diff").output
    history = machine.run_git("log", "-p")
    assert PASSWORD not in history + output
    assert "z.string().min(8)" in history
    assert [name for name in file_names if name not in output] == []


ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = (
    ALPHANUMERIC,
    ALPHANUMERIC + "!@#$%^&*",
    ALPHANUMERIC + "!@#$%^&*()-_=+[]{};:,.<>?/~|",
    ALPHANUMERIC + "+/",
    "0123456789abcdef",
)


@pytest.mark.parametrize(
    "template",
    [
        "DB_PASSWORD={}",
        "docker run -e DB_PASSWORD={} app",
        "password: {}",
        "tool --password {} --verbose",
        "postgres://bob:{}@db.corp.io/app",
        "password = '{}'",
    ],
)
def test_under_one_generated_password_in_200_escapes(template):
    generator = random.Random(template)
    passwords = [
        "".join(generator.choices(alphabet, k=generator.randint(8, 40))) for alphabet in ALPHABETS * 200
    ]
    escaped = [
        value for value in passwords if mask_credentials(template.format(value)) != template.format(MASK)
    ]
    assert len(escaped) * 200 < len(passwords), escaped


@pytest.mark.parametrize(
    "template",
    [
        "DB_PASSWORD={}&&make",
        "DB_PASSWORD={}; make",
        "PWD={};UID=bob",
        "(tool --password {})",
        "run `tool --password {}`.",
        '["DB_PASSWORD={}","A=b"]',
        "<a>DB_PASSWORD={}</a>",
    ],
)
def test_syntax_after_a_generated_password_is_preserved(template):
    for password in (PASSWORD, "Zq8#mK2" + "^vL7p"):
        assert mask_credentials(template.format(password)) == template.format(MASK)
