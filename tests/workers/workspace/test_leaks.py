import base64
import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from rigci.workers.agent.uplink import CHUNK_BYTES, StoppedError
from rigci.workers.workspace.leaks import Leaks
from tests.workers.pair import Pair

TOKEN = "dummyZq7x9Kp2mW4vB8nR5tY1uI3oL6aS0dF"
PHRASE = "correct horse, battery & staple"
NOISE = random.Random(0).randbytes(100_000)


@pytest.fixture
def holds(tmp_path):
    def holds(data, secret=TOKEN, name="file"):
        return Leaks({"KEY": secret}, tmp_path, bool).holds_secret(name, lambda: io.BytesIO(data))

    return holds


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", NOISE)
        archive.writestr("second", data)
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("member")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


FORMS = {
    "plain": bytes,
    "Base64": lambda data: base64.encodebytes(b"u:" + data),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "address": lambda data: quote(data).encode(),
    "in a program": lambda data: NOISE + data + NOISE,
    "across chunks": lambda data: bytes(CHUNK_BYTES - 9) + data.strip(),
    "zip": zipped,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip in tar.gz": lambda data: gzip.compress(tarred(zipped(data))),
    "gzip in zip in zip": lambda data: zipped(zipped(gzip.compress(data))),
    "after a damaged archive": lambda data: zipped(b"")[:5000] + data,
    "in a cut archive": lambda data: gzip.compress(data + NOISE)[:-5000],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("secret", [TOKEN, PHRASE, "hunter22"])
def test_a_secret_is_found(holds, form, secret):
    assert holds(FORMS[form](f"{' ' * 200}{secret}\n".encode()), secret)
    assert not holds(FORMS[form](f"{' ' * 200}{secret[::-1]}\n".encode()), secret)


def test_a_part_of_a_token_counts_and_so_does_a_name(holds):
    assert holds(f"assert '{TOKEN[:12]}...' == 'expected'".encode())
    assert holds(TOKEN.encode(), json.dumps({"user": "bot", "token": TOKEN}))
    assert holds(b"", name=f"out/{TOKEN}.txt")


@pytest.mark.parametrize(
    ("secret", "data"),
    [
        ("android", b"android.app.Activity"),
        ("production", b"production"),
        ("administrator-2030", b"ask your administrator"),
        (
            f"https://bot:{TOKEN}@github.com/acme/runtime.git",
            b"https://github.com/acme/runtime.git",
        ),
    ],
)
def test_words_that_any_program_may_hold_do_not_count(holds, secret, data):
    assert not holds(data, secret)


@pytest.mark.parametrize(
    ("make", "form"),
    [
        (lambda: rsa.generate_private_key(65537, 1024), forms.PrivateFormat.TraditionalOpenSSL),
        (lambda: ec.generate_private_key(ec.SECP256R1()), forms.PrivateFormat.PKCS8),
        (ed25519.Ed25519PrivateKey.generate, forms.PrivateFormat.PKCS8),
        (ed25519.Ed25519PrivateKey.generate, forms.PrivateFormat.OpenSSH),
    ],
)
def test_a_key_is_told_from_its_public_half_and_from_other_keys(holds, make, form):
    key, pem = make(), forms.Encoding.PEM
    ours, other = (one.private_bytes(pem, form, forms.NoEncryption()) for one in (key, make()))
    public = key.public_key().public_bytes(pem, forms.PublicFormat.SubjectPublicKeyInfo)
    for secret in (ours.decode(), (public + ours).decode(), json.dumps({"key": ours.decode()})):
        assert holds(ours.replace(b"\n", b"\r\n"), secret)
        assert not holds(other + public, secret)


@pytest.mark.parametrize("pack", [zipped, tarred, gzip.compress, bz2.compress, lzma.compress])
def test_a_damaged_archive_is_only_a_file(holds, pack):
    dice, whole = random.Random(0), pack(b"text " * 100)
    for _ in range(40):
        data = bytearray(whole)
        data[dice.randrange(-min(len(data), 150), min(len(data), 150))] = dice.randrange(256)
        assert not holds(bytes(data))


def test_the_search_obeys_a_stop(tmp_path):
    stop = iter([False, False, True]).__next__
    with pytest.raises(StoppedError):
        Leaks({"KEY": TOKEN}, tmp_path, stop).holds_secret("x", lambda: io.BytesIO(zipped(b"")))


def test_the_job_fails_and_keeps_its_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_KEY", TOKEN)
    repos = {"clone": str(tmp_path / "project"), "secrets": {"KEY": {"value-env": "THE_KEY"}}}
    make = 'mkdir out; echo app > out/app; echo "key=$KEY" > out/conf; tar czf out/all.tgz out/conf'
    jobs = {
        "make": {"steps": [make], "secrets": "KEY", "artifacts": "out"},
        "use": {"steps": ["true"], "needs": "make"},
    }
    with Pair(tmp_path, repos={"project": repos}) as pair:
        pair.repo.commit({"README": ""})
        pair.worker()
        run = pair.run(jobs)
        made, used = run["jobs"]
        assert (run["status"], made["status"], used["status"]) == ("failed", "failed", "skipped")
        assert "is not kept: it holds the secret KEY" in made["message"]
        assert sorted(pair.printed(made)) == [
            "rigci: out/all.tgz is not kept: it holds the secret KEY",
            "rigci: out/conf is not kept: it holds the secret KEY",
        ]
        assert [file["path"] for file in pair.client.artifacts(run["id"])] == ["out/app"]
    stored = [file for file in (tmp_path / "data").rglob("*") if file.is_file()]
    assert not [file for file in stored if TOKEN.encode() in file.read_bytes()]
