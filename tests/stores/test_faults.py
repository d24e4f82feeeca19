"""Stores that fail, keys that expire, and secrets that must not show."""

import itertools
import json
import sys
import time

import forebay as fb
import numpy as np
import pytest
from forebay.cli import main
from helpers import everything, numbered
from servers import Server, error

ROWS = np.random.default_rng(0).integers(0, 256, (200, 40_000), np.uint8)
BRIEFLY = {"retry_seconds": 0.3}


@pytest.fixture
def rows(server):
    (server.bucket / "d").mkdir()
    np.save(server.bucket / "d/x.npy", ROWS)


def sources(server):
    return ["s3://b/d/x.npy", "gs://b/d/x.npy", "hf://datasets/b/d/x.npy", f"{server.url}/b/d/x.npy"]


@pytest.mark.parametrize(
    "fault", [error(503, "SlowDown"), error(429), error(500), error(408), "break", "drop"], ids=str
)
def test_passing_faults_are_retried(server, rows, fault):
    count = itertools.count()
    server.fault = lambda request: fault if next(count) % 3 == 0 else None
    for source in sources(server):
        assert (fb.open(source).array("data") == ROWS).all()
    folder = numbered(server.bucket / "pets", [f"{kind}/{i}.png" for kind in "ab" for i in range(9)])
    assert everything(fb.open("s3://b/pets")) == everything(fb.open(folder))


@pytest.mark.parametrize("fault", [error(503), error(403, "AccessDenied"), "drop"], ids=str)
def test_a_store_that_stays_away_is_never_a_bad_sample(server, rows, fault):
    numbered(server.bucket / "pets", [f"{i}.png" for i in range(99)])
    opened = [fb.open(source, storage_options=BRIEFLY) for source in [*sources(server), "s3://b/pets"]]
    server.fault = lambda request: fault
    for ds in opened:
        loader = fb.DataLoader(ds, 8, shuffle=True, on_error="skip")
        with pytest.raises(fb.UnavailableError, match=r"x.npy|png") as caught:
            list(loader)
        assert isinstance(caught.value, OSError) and not loader.errors
    server.fault = lambda request: None
    assert (opened[0].array("data") == ROWS).all()


def test_a_closed_port_and_a_failing_listing_are_errors(server):
    with pytest.raises(fb.UnavailableError, match=r"s3://b/x.*refused"):
        fb.open("s3://b/x", storage_options=BRIEFLY | {"endpoint_url": "http://127.0.0.1:1"})
    numbered(server.bucket / "pets", ["a/0.png", "b/0.png"])
    for fault, kind in [(error(500), fb.UnavailableError), (error(403), OSError)]:
        server.fault = lambda request, fault=fault: fault if request.query.get("prefix") == "pets/b/" else None
        with pytest.raises(kind, match="pets/b"):
            fb.open("s3://b/pets", storage_options=BRIEFLY)


def test_the_right_to_read_one_prefix_is_enough(server, rows):
    server.fault = lambda own: None if f"{own.path}/{own.query.get('prefix')}".count("/d/") else error(403)
    assert len(fb.open("s3://b/d/x.npy")) == 200
    with pytest.raises(OSError, match="denied"):
        fb.open("s3://b/other")


def test_keys_from_a_profile_are_renewed(server, rows, tmp_path, monkeypatch):
    (tmp_path / "keys.py").write_text("""
import json, pathlib, sys, time
print(json.dumps({"Version": 1, "AccessKeyId": pathlib.Path(sys.argv[1]).read_text(), "SecretAccessKey": "hush",
    "SessionToken": "hush", "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))}))
""")
    program = f"credential_process = {sys.executable} {tmp_path}/keys.py {tmp_path}/key"
    (tmp_path / "config").write_text(f"[profile job]\nregion = eu-west-3\n{program}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "job")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    is_current = lambda own: f"={(tmp_path / 'key').read_text()}/" in own.headers["authorization"]  # noqa: E731
    server.fault = lambda request: None if is_current(request) else error(400, "ExpiredToken")
    (tmp_path / "key").write_text("first")
    ds = fb.open("s3://b/d/x.npy")
    (tmp_path / "key").write_text("second")
    assert (ds.array("data") == ROWS).all()
    assert all("/eu-west-3/" in request.headers["authorization"] for request in server.requests)
    with pytest.raises(OSError, match="no profile 'other'"):
        fb.open("s3://b/d/x.npy", storage_options={"profile": "other"})


def test_keys_from_a_container_are_renewed(server, rows, tmp_path, monkeypatch):
    count = itertools.count()

    def keys(request):
        soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
        own = {"AccessKeyId": f"key{next(count)}", "SecretAccessKey": "s", "Token": "t", "Expiration": soon}
        return 200, {}, json.dumps(own).encode()

    server.fault = lambda request: keys(request) if request.path == "/keys" else None
    (tmp_path / "token").write_text("hush")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{server.url}/keys")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(tmp_path / "token"))
    ds = fb.open("s3://b/d/x.npy")
    time.sleep(1.1)
    ds[150]
    first, *_, last = (own.headers["authorization"].split("/")[0] for own in server.requests if own.path != "/keys")
    assert first != last


def test_no_token_follows_a_redirect_to_another_host(server, rows, monkeypatch):
    other = Server(server.folder)
    server.cdn = other.url
    monkeypatch.setenv("HF_TOKEN", "hush")
    assert (fb.open("hf://datasets/b/d/x.npy").array("data") == ROWS).all()
    assert {request.headers.get("authorization") for request in server.requests} == {"Bearer hush"}
    server.fault = lambda request: (307, {"Location": other.url + request.path}, b"")
    options = {"headers": {"Authorization": "hush", "X-Key": "hush"}}
    assert (fb.open(f"{server.url}/b/d/x.npy?token=hush", storage_options=options).array("data") == ROWS).all()
    with pytest.raises(OSError, match="307"):
        fb.open("s3://b/d/x.npy", storage_options={"key": "hush", "secret": "s", "token": "hush"})
    other.close()
    assert other.requests and not any("hush" in str(request.headers) for request in other.requests)


def test_no_secret_shows_anywhere(server, rows, cache_folder, capsys):
    signed = f"{server.url.replace('//', '//me:hush@')}/b/d/x.npy?X-Amz-Signature=hush"
    (server.bucket / "t.csv").write_text("a,b\n" + "1,2\n" * 200)
    labels = f"{server.url}/b/t.csv?sig=hush"
    ds = fb.open(signed, labels=labels, label="a", match="line")
    assert all(request.query for request in server.requests if request.path.endswith("npy"))
    shown = [ds.explain(), repr(ds), ds._repr_html_(), ds.with_path()[0], fb.DataLoader(ds, 4).state_dict()]
    assert main(["info", signed, "--json"]) == main(["check", signed]) == 0
    with pytest.raises(fb.ForebayError) as caught:
        fb.open(signed, labels=labels, label="c")
    shown.append(caught.value)
    keys = {"key": "hush", "secret": "hush", "token": "hush"}
    for fault in (error(403), error(400), error(503), error(404), (200, {}, b"")):
        server.fault = lambda own, fault=fault: (*fault[:2], f"<Error><Message>{own}</Message></Error>".encode())
        for source, options in [(signed, {}), ("s3://b/d", keys), ("hf://datasets/b/d", {"token": "hush"})]:
            with pytest.raises((fb.ForebayError, OSError)) as caught:
                fb.open(source, storage_options=options | {"retry_seconds": 0})
            shown += [caught.value, caught.value.__cause__]
    shown += [(path, path.is_file() and path.read_bytes().count(b"hush") * "hush") for path in cache_folder.rglob("*")]
    assert "hush" not in repr([shown, capsys.readouterr()])


def test_a_signature_that_is_renewed_keeps_the_cache(server, rows):
    for signature in "ab":
        server.reset()
        assert (fb.open(f"{server.url}/b/d/x.npy?Signature={signature}").array("data") == ROWS).all()
    assert server.bytes < 100_000
