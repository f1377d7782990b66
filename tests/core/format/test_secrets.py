"""What is taken for a credential. Each is put together at run time, so that no scanner finds one in this file."""

import base64
import json
import random
import string

import pytest

from memhtml._core.format.secrets import findings, redacted

PLAIN = string.ascii_letters + string.digits


def noise(length, alphabet=PLAIN):
    return "".join(random.Random(length).choices(alphabet, k=length))


def wide(length):
    return noise(length - 4) + "_-a7"


def armoured(label, body, newline="\n"):
    lines = [body[at : at + 64] for at in range(0, len(body), 64)]
    return newline.join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"])


def web_token(**claims):
    parts = (json.dumps(it, separators=(",", ":")).encode() for it in ({"alg": "HS256"}, claims))
    return ".".join([*(base64.urlsafe_b64encode(it).decode().rstrip("=") for it in parts), wide(43)])


def url(password, user="app"):
    return f"postgres://{user}:{password}@db.internal:5432/shop"


PRIVATE = "PRIVATE" + " KEY"
KEY_BODY = noise(200, PLAIN + "+/")
MARKER = base64.b64encode(b"OpenAI").decode()
CREDENTIALS = {
    "an AWS key id": [
        it + noise(16, string.ascii_uppercase + "234567") for it in ("AKIA", "ASIA", "ABIA", "ACCA")
    ],
    "a GitHub token": [
        *(f"gh{it}_{noise(36)}" for it in "pours"),
        f"ghp_{noise(100)}_{noise(154)}",
        f"ghs_1234_{wide(20)}.{wide(400)}.{wide(90)}",
        f"github_pat_{noise(22)}_{noise(59)}",
    ],
    "a GitLab token": [
        *(f"gl{it}-{wide(20)}" for it in ("pat", "dt", "rt")),
        f"glpat-{wide(300)}.01.{noise(9)}",
    ],
    "a Slack token": [
        f"xoxb-{noise(10, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
        "xoxp-" + f"{noise(12, string.digits)}-" * 3 + noise(32),
    ],
    "a Stripe key": [f"sk_live_{noise(20)}", f"rk_live_{noise(247)}"],
    "an OpenAI key": [
        f"sk-{kind}{wide(length)}{MARKER}{wide(length)}"
        for kind, length in (("", 20), ("proj-", 74), ("svcacct-", 74), ("admin-", 58))
    ],
    "an Anthropic key": [f"sk-ant-{it}-{wide(93)}AA" for it in ("api03", "admin01")],
    "a Google key": [f"AIza{wide(35)}"],
    "a Hugging Face token": [f"hf_{noise(34)}"],
    "an npm token": [f"npm_{noise(36)}"],
    "a PyPI token": [f"pypi-{wide(85)}", f"pypi-{wide(180)}"],
    "a memhtml token": [f"memhtml_{'9f3a' * 8}{'c071' * 8}{user}" for user in ("", f"_{'5be2' * 8}")],
    "a SendGrid key": [f"SG.{wide(22)}.{wide(43)}"],
    "a private key": [
        armoured(PRIVATE, KEY_BODY[:64]),
        armoured(f"PGP {PRIVATE} BLOCK", KEY_BODY).replace("-\n", "-\nVersion: 2\n\n", 1),
        armoured(f"RSA {PRIVATE}", KEY_BODY).replace(
            "-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES,1F\n\n", 1
        ),
        *(armoured(f"OPENSSH {PRIVATE}", KEY_BODY, it) for it in ("\r\n", "\\n", " ", "\n    ", "<br>")),
        *(armoured(PRIVATE, KEY_BODY, it) for it in ("\n> ", "\n# ", '\\n"\n"', "\\\\n")),
    ],
    "a JSON web token": [web_token(sub="ada", exp=1), web_token(sub="12345678901")],
    "a password in a URL": [
        url(noise(12)),
        url(noise(12), user=""),
        url("h2"),
        url("p%40ss#1"),
        url("8812"),
        url(noise(9), "bob@shop.test"),
    ],
}
HARMLESS = [
    "AKIA" + "IOSFODNN7EXAMPLE",
    f"ghp_{noise(30)}EXAMPLE",
    *(
        prefix + "x" * 100
        for prefix in ("ghp_", "ghs_", "glpat-", "sk_live_", "AIza", "hf_", "npm_", "pypi-")
    ),
    "AKIA" + "X" * 16,
    f"github_pat_{'x' * 22}_{'x' * 59}",
    f"SG.{'x' * 22}.{'x' * 43}",
    f"sk-proj-{'x' * 74}{MARKER}{'x' * 74}",
    f"sk-ant-api03-{'x' * 93}AA",
    "ghp_" + "*" * 36,
    armoured(PRIVATE, "x" * 128),
    "ghp_" + string.ascii_lowercase + string.digits,
    "ghp_" + string.digits + string.ascii_uppercase,
    "AKIA" + string.ascii_uppercase[:16],
    *map(url, ("$NAME", "${NAME}", "{{ name }}", "{{name}}", "${{ secrets.NAME }}", "%NAME%", "%s", "{0}")),
    *map(
        url, ("<name>", "&lt;name&gt;", "password", "pass", "secret", "changeme", "your-password", "REDACTED")
    ),
    url("****"),
    *("ghp_", "sk-ant-api03-", "AKIA", f"ghp_{noise(8)}...", f"sk_live_{noise(4)}…{noise(5)}"),
    f"-----BEGIN RSA {PRIVATE}-----",
    f"-----BEGIN {PRIVATE}----- is how such a file starts and the lines after it are the key itself in base sixty four",
    armoured("PUBLIC KEY", KEY_BODY),
    armoured("CERTIFICATE", KEY_BODY),
    f"ssh-ed25519 {KEY_BODY} ada@desk",
    *(prefix + noise(24) for prefix in ("pk_live_", "pk_test_", "sk_test_", "rk_test_")),
    web_token(sub="1234567890", name="John Doe"),
    "AKIA" + noise(17, string.ascii_uppercase),
    "ssh://git@host:22/shop.git",
    "git+ssh://git@host:tools.git@v1.2.3",
    "http://localhost:8080?mail=ada@shop.test",
    '["http://localhost:8080","ada@shop.test"]',
    "https://registry.test:443/@scope/name",
    f"sha256:{noise(64, '0123456789abcdef')}",
]
CASES = [(kind, text) for kind, texts in CREDENTIALS.items() for text in texts]


@pytest.mark.parametrize(("kind", "text"), CASES, ids=[kind for kind, _ in CASES])
def test_a_credential_is_found_wherever_it_stands(kind, text):
    for frame in (
        "{}",
        "It is {}.",
        "KEY={}\n",
        '"a\\n{}"',
        "`{}`",
        "clé…{}",
        "?key%3D{}",
        "?key%3d{}",
        "\x1b[1;32m{}\x1b[0m",
    ):
        assert findings({"the body": frame.format(text)}) == (f"the body seems to hold {kind}",)
    hidden = redacted(f"Use {text} here")
    assert hidden.startswith("Use ") and hidden.endswith(" here") and "REDACTED" in hidden
    assert not findings({"the body": hidden})


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_a_sample_or_a_placeholder_raises_no_alarm(text):
    assert findings({"the body": f"It is {text} there."}) == ()
    assert redacted(text) == text


def test_each_place_and_kind_is_named_once():
    token, key = CREDENTIALS["a GitHub token"][0], CREDENTIALS["an npm token"][0]
    assert findings(
        {"the title": None, "a tag": ("a", token, token), "the body": f"ghp_{'x' * 36} {key}"}
    ) == (
        "a tag seems to hold a GitHub token",
        "the body seems to hold an npm token",
    )


def test_only_the_credential_is_redacted():
    assert redacted(f"A sample: {url('a1')} a1") == f"A sample: {url('REDACTED')} a1"
