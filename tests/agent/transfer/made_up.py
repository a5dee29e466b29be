"""Model-written files with secrets in many providers' forms. Each is put together here, so that none is committed."""

import json
import random
import string
import zlib
from base64 import b64encode, urlsafe_b64encode

_ALNUM = string.ascii_letters + string.digits
_random = random.Random(0)


def noise(length, letters=_ALNUM):
    return "".join(_random.choices(letters, k=length))


def hexes(length):
    return noise(length, "0123456789abcdef")


def digits(length):
    return noise(length, "123456789")


def with_checksum(prefix):
    """GitHub's and npm's tokens end in a CRC32 of their body, in base 62."""
    number, letters = zlib.crc32((body := noise(30)).encode()), string.digits + string.ascii_uppercase
    letters += string.ascii_lowercase
    return prefix + body + "".join(letters[number // 62**place % 62] for place in reversed(range(6)))


def pem(kind, body=None):
    body = body or "\n".join(noise(64, _ALNUM + "+/") for _ in range(6))
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


def jwt(**claims):
    parts = [json.dumps(part, separators=(",", ":")).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims)]
    return ".".join([*(urlsafe_b64encode(part).decode().rstrip("=") for part in parts), noise(43)])


_KEY = pem("PRIVATE KEY")
# Each file's name, its text with {} for the secret, and the secret.
_SAMPLES = [
    ("aws.py", 'AWS_SECRET_KEY = "{}"', noise(40, _ALNUM + "+/")),
    (
        "aws.ini",
        f"aws_access_key_id = AKIA{noise(16, 'BCDFGHJKLMNPQRSTVWZ234567')}\naws_secret_access_key = {{}}",
        noise(40),
    ),
    ("maps.js", "const url = 'https://maps.test/api/js?key={}'", "AIza" + "Sy" + noise(33)),
    ("oauth.js", "const client = {{ secret: '{}' }}", "GOCSPX" + "-" + noise(28)),
    ("groq.py", 'client = Groq(api_key="{}")', "gsk" + "_" + noise(20) + "WGdyb3FY" + noise(24)),
    ("mail.js", "mail.setApiKey('{}')", "SG" + f".{noise(22)}.{noise(43)}"),
    (".mcp.json", '{{"mcpServers": {{"a": {{"headers": {{"Authorization": "Bearer {}"}}}}}}}}', noise(40)),
    (".cursor/mcp.json", '{{"env": {{"BRAVE_API_KEY": "{}"}}}}', "BSA" + noise(28)),
    ("openai.js", "new OpenAI({{ apiKey: '{}' }})", "sk-" + f"proj-{noise(74)}T3Blbk" + f"FJ{noise(74)}"),
    ("claude.py", 'client = Anthropic(api_key="{}")', "sk-" + f"ant-api03-{noise(93)}AA"),
    ("deepseek.py", 'client = OpenAI(api_key="{}", base_url="https://api.deepseek.com")', "sk-" + hexes(32)),
    ("qwen.py", 'dashscope.api_key = "{}"', "sk-" + hexes(32)),
    ("kimi.js", "const key = '{}'", "sk-" + noise(48)),
    ("zhipu.py", 'client = ZhipuAI(api_key="{}")', f"{hexes(32)}.{noise(16)}"),
    ("router.ts", "const key = '{}'", "sk-" + "or-v1-" + hexes(64)),
    ("xai.ts", "const key = '{}'", "xai" + "-" + noise(80)),
    ("hub.py", 'login("{}")', "hf" + "_" + noise(34, string.ascii_letters)),
    ("replicate.js", "const auth = '{}'", "r8" + "_" + noise(37)),
    ("notes.md", "Use {} to push.", with_checksum("ghp" + "_")),
    ("ci.sh", "git clone https://oauth2:{}@git.test/a.git", "glpat" + "-" + noise(20)),
    ("publish.sh", "export NPM_TOKEN={}", with_checksum("npm" + "_")),
    ("upload.sh", "twine upload -p {}", "pypi-" + "AgEIcHlwaS5vcmc" + noise(120)),
    ("slack.js", "new WebClient('{}')", "xox" + f"b-{digits(12)}-{digits(13)}-{noise(24)}"),
    ("hook.js", "fetch('https://hooks.slack.com/services/{}')", f"T{digits(10)}/B{digits(10)}/{noise(24)}"),
    ("pay.js", "const stripe = Stripe('{}')", "sk" + "_live_" + noise(99)),
    ("sms.py", 'TWILIO_AUTH_TOKEN = "{}"', hexes(32)),
    ("bot.py", 'TELEGRAM_TOKEN = "{}"', f"{digits(10)}:AA{noise(33)}"),
    ("shop.rb", "token = '{}'", "shpat" + "_" + hexes(32)),
    ("ocean.tf", 'token = "{}"', "dop" + "_v1_" + hexes(64)),
    ("admin.ts", "createClient(url, '{}')", jwt(iss="supabase", ref=noise(20), role="service_role", exp=2015000000)),
    ("oss.js", f"new OSS({{{{ accessKeyId: 'LTAI{noise(20)}', accessKeySecret: '{{}}' }}}})", noise(30)),
    ("cos.js", f"new COS({{{{ SecretId: 'AKID{noise(32)}', SecretKey: '{{}}' }}}})", noise(32)),
    ("wechat.js", "const appSecret = '{}'", hexes(32)),
    ("azure.cs", 'Connect("AccountName=shop;AccountKey={};EndpointSuffix=core.windows.net");', noise(86) + "=="),
    ("db.js", "connect('mongodb+srv://shop:{}@cluster0.k3f9a.mongodb.net/shop')", noise(16)),
    ("db.py", 'engine = create_engine("postgresql://shop:{}@db.shop.cn:5432/shop")', noise(16)),
    ("resend.ts", "const resend = new Resend('{}')", "re" + f"_{noise(8)}_{noise(24)}"),
    ("sign.js", "const key = `{}`", pem("RSA PRIVATE KEY").strip()),
    ("shop-4f2a.json", '{{"type": "service_account", "private_key": "{}"}}', _KEY.strip().replace("\n", "\\n")),
    ("cluster.yaml", "client-key-data: {}", b64encode(pem("EC PRIVATE KEY").encode()).decode()),
]
SECRETS = {name: secret for name, _, secret in _SAMPLES}
FILES = {name: text.format(secret) + "\n" for name, text, secret in _SAMPLES}
