"""Model-labelled credential forms, and text that only resembles them.

`«KIND»` stands for a fake value that is generated at run time, so the repo holds no scannable token.
"""

import base64
import random
import re
import string
import uuid

ALPHABETS = {
    "mixed": string.ascii_letters + string.digits,
    "hex": "0123456789abcdef",
    "upper": string.ascii_uppercase + string.digits,
    "lower": string.ascii_lowercase + string.digits,
    "digits": string.digits,
    "url": string.ascii_letters + string.digits + "-_",
    "base": string.ascii_letters + string.digits + "+/",
}
PASSWORDS = (
    "hunter" + "22",
    "Tr0ub4dor" + "&3",
    "S3cr3t" + "!Pass",
    "Winter" + "2031!",
    "k9#Lm2" + "$vQ8x",
    "gr33n-" + "Otter",
)


def expand_form(form: str, seed: int) -> tuple[str, list[str]]:
    """Return the text of `form`, and the fake values in it."""
    generator = random.Random(f"{seed}{form}")
    fake_values = []

    def generate_value(match: re.Match[str]) -> str:
        kind = match[1]
        length = int(match[2] or 0)
        if kind == "password":
            value = PASSWORDS[seed % len(PASSWORDS)]
        elif kind == "word":
            value = generator.choice(["sword" + "fish", "open" + "sesame", "marma" + "lade"])
        elif kind == "phrase":
            value = "correct horse " + "battery staple"
        elif kind == "uuid":
            value = str(uuid.UUID(int=generator.getrandbits(128)))
        elif kind == "basic":
            value = base64.b64encode(f"deploy:{generator.choice(PASSWORDS)}".encode()).decode()
        else:
            value = "".join(generator.choices(ALPHABETS[kind], k=length))
        fake_values.append(value)
        return value

    return re.sub(r"«([a-z]+)(\d*)»", generate_value, form).replace("⏎", "\n"), fake_values


ISSUED_TEXT = """
ghp_«mixed36» github_pat_«mixed22»_«mixed59» glpat-«url20» glrt-«url20» sk-ant-api03-«url95» sk-«mixed48»
xapp-1-A«upper10»-«digits13»-«hex64» xoxb-«digits12»-«digits12»-«mixed24» gsk_«mixed52» xai-«mixed80»
GOCSPX-«url28» dckr_pat_«url27» AKIA«upper16» AIza«url35» npm_«mixed36» hf_«mixed34» sk_live_«mixed24»
SG.«url22».«url43» hvs.«url90» dop_v1_«hex64» shpat_«hex32» dapi«hex32» ATATT3«url180» whsec_«mixed32»
eyJ«url30».eyJ«url60».«url43» «digits10»:AA«url33» M«mixed25».«url6».«url38» SK«hex32» «hex32»-us12
tskey-auth-«mixed12»-«mixed32» r8_«mixed37» re_«mixed8»_«mixed24» sbp_«hex40» glsa_«mixed32»_«hex8»
AGE-SECRET-KEY-1«upper58» «mixed3»8Q~«url34» pypi-AgEIcHlwaS5vcmc«url70» PMAK-«hex24»-«hex34» key-«hex32»
"""
ISSUED = ISSUED_TEXT.split()

LABELLED = r"""
acme_live_«mixed32»
DB_PASS=«password»
export DB_PW=«password»
PGPASSWORD=«word» psql -h db
MYSQL_PWD='«password»' mysql
SMTP_PASSWORD="«word»"
AWS_SECRET_ACCESS_KEY=«base40»
aws_secret_access_key = «base40»
aws configure set aws_secret_access_key «base40»
SECRET_KEY_BASE=«hex128»
STRIPE_KEY_PROD=«mixed32»
API_KEY_WEATHER=«hex32»
HEROKU_API_KEY=«uuid»
set -gx OPENWEATHER_TOKEN «hex32»
$env:DB_PASSWORD = "«password»"
: ${DB_PASSWORD:-«password»}
ENV DB_PASSWORD «password»
ARG NPM_TOKEN=«uuid»
docker run -e POSTGRES_PASSWORD=«word» postgres
Environment="API_TOKEN=«mixed24»"
password: «password»
+  password: «word»
passphrase: «password»
passphrase: «phrase»
  client_secret: '«url32»'
token: >-⏎  «mixed40»
- name: DB_PASSWORD⏎  value: «password»
kind: Secret⏎data:⏎  db: «basic»
client-key-data: «base300»
{"password": "«password»", "user": "me"}
{\"apiKey\":\"«hex32»\"}
{"name": "API_TOKEN", "value": "«mixed30»"}
{"auths": {"registry.test": {"auth": "«basic»"}}}
"args": [⏎  "--api-key",⏎  "«lower28»"⏎]
{"kty": "oct", "k": "«url43»"}
password = «password»
spring.datasource.password=«password»
//registry.test/:_authToken=«uuid»
PrivateKey = «base43»=
psk="«phrase»"
requirepass «password»
<password>«password»</password>
<add key="ApiKey" value="«hex32»" />
<property name="password" value="«password»"/>
<key>APIToken</key>⏎<string>«mixed24»</string>
<user name="admin" password="«password»"/>
variable "db_password" {⏎  default = "«password»"⏎}
const apiKey = "«mixed32»";
token := "«hex40»"
const API_KEY: &str = "«mixed32»";
password: str = "«password»"
'password' => '«password»',
define('DB_PASSWORD', '«password»');
#define WIFI_PASS "«password»"
os.environ["API_KEY"] = "«hex32»"
os.getenv("DB_PASSWORD", "«password»")
const secret = process.env.JWT_SECRET || "«mixed24»"
dataSource.setPassword("«password»");
connect(host="db", passwd="«word»")
requests.get(url, auth=("admin", "«password»"))
smtp.login("me@mail.test", "«password»")
machine api.test login me password «word»
machine api.test⏎  login me⏎  password «password»
db.internal:5432:shop:app:«password»
CREATE USER app IDENTIFIED BY '«password»';
ALTER ROLE app WITH PASSWORD '«word»';
The password is «password» for now.
The root password for the staging box is «password», I think.
I set the admin password to `«password»` yesterday.
Here is the API key: «mixed32»
the token is «hex40»
Use «mixed28» as the API key.
Log in with admin / «password» please
**Password:** «password»
| api key | «mixed32» |
pw: «password»
deploy --token «mixed24»
tool --password=«word»
tool --client-secret «url32» --verbose
java -Djavax.net.ssl.keyStorePassword=«password» -jar a.jar
keytool -list -storepass «password»
mysql -u root -p«password» shop
Bash(mysql -uroot -p«word»:*)
sshpass -p «password» ssh host
"command": "sshpass", "args": ["-p", "«word»", "ssh"]
curl -u a:«password» https://api.test
curl -sS --user 'me:«word»' https://api.test
redis-cli -h cache -a «word» ping
echo «word» | sudo -S apt update
echo '«password»' | docker login -u me --password-stdin
echo "root:«password»" | chpasswd
docker login -u me -p «password» registry.test
az login --service-principal -u app -p «url34» --tenant t
mongosh -u admin -p «password»
sqlcmd -S db -U sa -P '«password»'
ldapsearch -D cn=admin -w «password»
openssl enc -aes-256-cbc -pass pass:«word»
smbclient //nas/share -U me%«password»
htpasswd -bc .htpasswd me «password»
sqlplus scott/«word»@orcl
zip -P «password» a.zip a
kubectl create secret generic db --from-literal=password=«password»
gh secret set DEPLOY --body «mixed24»
ConvertTo-SecureString "«password»" -AsPlainText
nmcli dev wifi connect Home password «password»
Authorization: token «hex40»
Authorization: Bearer «url32»
curl -H "Authorization: Basic «basic»" https://api.test
-H 'X-Api-Key: «lower24»'
PRIVATE-TOKEN: «url20»
Ocp-Apim-Subscription-Key: «hex32»
headers = {"Authorization": "Bearer «mixed32»"}
Cookie: theme=dark; sessionid=«lower32»; lang=en
Set-Cookie: _app=«mixed40»; Path=/; HttpOnly
https://maps.test/api?key=«mixed32»&q=a
https://api.test/v1?user=me&access_token=«hex32»
https://a.blob.core.windows.net/c?sv=2024&sig=«mixed43»%3D
https://s3.test/o?X-Amz-Signature=«hex64»
https://f.azurewebsites.net/api/run?code=«url54»
postgres://app:«password»@db.internal/shop
redis://:«word»@cache:6379
https://«hex32»@o1.ingest.sentry.io/4
app:«password»@tcp(db:3306)/shop
jdbc:mysql://db/shop?user=app&password=«word»
Server=db;User Id=sa;Password=«password»;Encrypt=true
AccountName=a;AccountKey=«base86»==;EndpointSuffix=core.windows.net
host=db user=app password=«password» dbname=shop
host=db user=app password=«word» dbname=shop
https://hooks.slack.com/services/T«upper8»/B«upper8»/«mixed24»
https://discord.com/api/webhooks/«digits18»/«url68»
https://api.telegram.org/bot«digits10»:AA«url33»/sendMessage
https://chat.test/hooks/«lower26»
otpauth://totp/me?secret=«upper32»
-----BEGIN OPENSSH PRIVATE KEY-----⏎«base70»⏎«base70»⏎«base10»==⏎-----END OPENSSH PRIVATE KEY-----
+-----BEGIN RSA PRIVATE KEY-----⏎+Proc-Type: 4,ENCRYPTED⏎+⏎+«base64»⏎+«base64»⏎+-----END RSA PRIVATE KEY-----
"-----BEGIN PRIVATE KEY-----\n«base64»\n«base64»\n-----END PRIVATE KEY-----\n"
wifi key is «password»
The wifi password is «word».
my password is "«phrase»"
ssh passphrase is «phrase»
creds: admin:«password»
username admin, password «password»
user: bob pass: «password»
Temporary password for jdoe: «password»
PASSWORD «password»
Das Passwort lautet «password»
enable secret 0 «password»
snmp-server community «lower10» RO
username admin password 0 «password»
docker login --password «word» -u x
vault write auth/userpass/users/me password=«password»
ansible_become_pass: «password»
ansible_ssh_pass=«word»
bindpw «password»
rootpw «word»
wpa_passphrase=«word»
auth_pass «password»
SENTRY_DSN=https://«hex32»@sentry.io/1
DD_APP_KEY=«hex40»
TWILIO_AUTH=«hex32»
X-Auth: «hex32»
X-Vault-Token: s.«mixed24»
X-Hub-Signature-Secret: «hex40»
Proxy-Authorization: Basic «basic»
Authorization: AWS AKID:«base28»
Authorization: Token token="«hex32»"
Authorization: Digest username="a", response="«hex32»"
Authorization: Client-ID «hex16»
Authorization: «mixed32»
bearer «mixed32»
curl -d 'client_secret=«mixed32»&grant_type=x' u
curl -F "token=«mixed24»" u
curl --cookie "sid=«mixed24»" u
curl --oauth2-bearer «mixed24» u
curl -u «hex32»: https://api.test
curl -uadmin:«password» u
wget --http-password=«password» u
git clone https://oauth2:«mixed20»@gitlab.test/a.git
git config --global github.token «hex40»
npm config set //r.test/:_authToken «uuid»
twine upload -u __token__ -p «mixed32» dist/*
helm repo add a u --username a --password «password»
helm install x --set db.rootPassword=«password»,a=b
terraform apply -var="db_password=«password»"
gpg --batch --passphrase «word» -d f
plink -pw «password» host
psql "postgresql://a:«password»@h/d"
mount -t cifs //a/b /m -o username=a,password=«password»,vers=3
net user bob «password» /add
psexec \\h -u a -p «password» cmd
nats sub --creds x --token «mixed20»
ngrok config add-authtoken «mixed27»_«mixed21»
ngrok authtoken «mixed40»
wandb login «hex40»
cargo login «mixed32»
snyk auth «uuid»
heroku config:set SECRET=«mixed20»
tailscale up --authkey=«mixed30»
kubeadm join 10.0.0.1:6443 --token «lower6».«lower16»
sonar-scanner -Dsonar.login=«hex40»
influx -username a -password '«password»'
rabbitmqctl add_user bob «password»
redis-cli CONFIG SET requirepass «word»
expect "password:" ; send "«password»\r"
mysql --user=root --password=«word»
openssl pkcs12 -passin pass:«password»
security add-generic-password -a me -s x -w «password»
dotnet nuget push a.nupkg -k «mixed40»
oc login -u a -p «word»
amqps://u:«password»@mq/v
mongodb+srv://u:«password»@c.test/db
Driver={ODBC};Uid=sa;Pwd=«word»;
Pwd={«password»};
Endpoint=sb://a/;SharedAccessKeyName=R;SharedAccessKey=«base43»=
cache.test:6380,password=«base43»=,ssl=True
https://api.test/w?q=x&appid=«hex32»
https://a.test/cb#access_token=«mixed30»&x=1
https://x.webhook.office.com/webhookb2/«uuid»@«uuid»/IncomingWebhook/«hex32»/«uuid»
https://chat.googleapis.com/v1/spaces/A/messages?key=«mixed39»&token=«mixed40»
https://a.test/reset?t=«mixed40»
val password = "«password»"
private static final String DB_PASS = "«password»";
char password[] = "«password»";
var apiKey string = "«mixed32»"
let token = String::from("«mixed32»");
:password => "«password»"
(def api-key "«mixed32»")
password <- "«password»"
Dim pwd As String = "«password»"
new Client("«mixed32»", { apiKey: `«mixed32»` })
openai.api_key = '«mixed40»'
app.config['SECRET_KEY'] = '«password»'
SECRET_KEY = 'django-insecure-«lower10»(«lower8»#$)=«lower10»*&'
define('AUTH_SALT', '«mixed10» |<}«mixed20»');
jwt.sign(payload, "«mixed24»")
req.Header.Set("X-API-Key", "«hex32»")
req.SetBasicAuth("a", "«password»")
new PDO($dsn, 'root', '«password»')
storePassword "«password»"
storePassword '«word»'
<wsse:Password Type="PasswordText">«password»</wsse:Password>
<Password>⏎  «password»⏎</Password>
<apiKey>«hex32»</apiKey>
<input type="password" value="«password»">
<entry key="db.password">«password»</entry>
password: «password» # prod
- DB_PASSWORD=«word»
DB_PASSWORD: «word»
"pass": "«word»"
secret: «word»
JWT_SECRET=«word»
client_secret=«password»
api_key: «lower12»
token = "«lower12»"
oauth_token: «hex40»
"private_key_id": "a", "refresh": "«mixed40»"
mnemonic = "«phrase» apple lemon tiger"
PRIVATE_KEY=0x«hex64»
AWS secret: «base40»
Secret access key «base40»
aws_session_token=«base300»
api key → «mixed32»
APP_KEY=base64:«base43»=
TOTP seed: «upper32»
proxy_set_header Authorization "Bearer «mixed30»";
SetEnv DB_PASS «password»
CREATE LOGIN a WITH PASSWORD = '«password»'
create user a with encrypted password '«word»';
admin:$apr1$«mixed8»$«mixed22»
-----BEGIN PGP PRIVATE KEY BLOCK-----⏎⏎«base64»⏎«base64»⏎=«base4»⏎-----END PGP PRIVATE KEY BLOCK-----
-----BEGIN EC PRIVATE KEY----- «base64» «base64» -----END EC PRIVATE KEY-----
PASSWORD=«digits8»
Private-Lines: 1⏎«base48»⏎Private-MAC: 0
""".strip().split("\n")

ORDINARY = r"""
cache_key = build_cache_key(user)
token = self.lexer.next_token()
sort_key: created_at
Add basic rate-limiting
a basic question
DATABASE_URL: postgres://test:test@localhost:5432/test
The form is `postgresql://user:pass@host:port/name`.
postgres://postgres:postgres@localhost/db
https://${USER}:${TOKEN}@git.test/a.git
token: ${GH_TOKEN}
token: ${{ secrets.GITHUB_TOKEN }}
API_KEY=your_api_key_here
API_KEY=<paste it>
Authorization: Bearer $TOKEN
password: str
password: string;
password = getpass.getpass("Password: ")
password=password,
password = new_password
self.password = password1
password: req.body.password,
secret = os.environ["SECRET"]
private_key: Ed25519PrivateKey
key: X25519PrivateKey | None
max_tokens = 4096
MAX_TOKENS=30000
token_type: access_token
PASSWORD_FILE=/run/secrets/db
PWD=/home/me/code
secretName: db-credentials
primary_key = "customer_id"
key = "user:1234:profile"
idempotency_key: «uuid»
session_id: «uuid»
Fix the token refresh in «hex40»
Reverted the password reset change in «hex8».
The password is stored in 1Password.
The password must be 12-64 characters.
Passwords are hashed with argon2id, and the token is base64-encoded.
Use the --password option, or --token TOKEN.
Pass `force=True` to override.
All 42 tests pass: test_login2 too.
--- PASS: TestLogin2 (0.01s)
Bearer tokens expire hourly.
mysql -u root -p shop
mkdir -p build/v2 && ssh -p 2222 host
docker run -p 8080:80 -u 1000:1000 image
curl -u "$USER:$PASSWORD" https://api.test
echo "$TOKEN" | docker login --password-stdin
task-«mixed36»
fetch(url, { credentials: "same-origin" })
The password is incorrect.
afleet secret exec DB_PASSWORD=shop-db2 -- make
sshd:*:74:65534::/run/sshd:/bin/false
run("mysql -p" + password + " shop")
The token is invalid; see request req_«mixed24»
"client_id": "«mixed32»"
https://docs.google.com/document/d/«url44»/edit
key: age1«lower58»
key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAA«base44»
"integrity": "sha512-«base86»=="
"sha256": "«hex64»"
uses: actions/checkout@«hex40»
https://github.com/me/auth/commit/«hex40»
git@github.com:me/shop.git
http://localhost:3000/@vite/client
if line.startswith("-----BEGIN PRIVATE KEY-----"): return parse_the_rest_of_the_block(line)
"jsonwebtoken": "^9.0.2",
src/auth/token.py:123:def refresh():
""".strip().split("\n")
