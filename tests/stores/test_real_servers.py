"""Against moto's S3 and against Azurite, with objects that their own libraries write and read."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time

import boto3
import forebay as fb
import numpy as np
import pytest
from azure.storage.blob import BlobServiceClient, generate_container_sas
from helpers import everything, numbered

ROWS = np.random.default_rng(0).integers(0, 256, (200, 100_000), np.uint8)
KEY = "aHVzaA=="


@contextlib.contextmanager
def serving(command, **variables):
    """Runs `command`, whose last argument is to be its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, str(port)], env=os.environ | variables, **quiet) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def check(root, options, put, get, tmp_path):
    folder = numbered(tmp_path / "pets", [f"{kind}/{i} é+&%.png" for kind in ("cat", "dog") for i in range(6)])
    for path in folder.rglob("*.png"):
        put(str(path.relative_to(tmp_path)), path.read_bytes())
    put("pets/cat/", b"")
    assert everything(fb.open(f"{root}/pets", storage_options=options)) == everything(fb.open(folder))
    ds = fb.from_arrays(x=ROWS)
    fb.convert(ds, f"{root}/one.h5", storage_options=options)
    fb.convert(ds, tmp_path / "one.h5")
    assert get("one.h5") == (tmp_path / "one.h5").read_bytes()
    for rows in (ROWS[:40], ROWS[40:70]):
        with fb.Writer(f"{root}/out", format="tar", shard_size=15, overwrite=True, storage_options=options) as writer:
            writer.write(x=rows)
        assert (fb.open(f"{root}/out/*.tar", storage_options=options).array("x") == rows).all()
    opened = fb.open(f"{root}/one.h5", storage_options=options)
    assert (opened[20]["x"] == ROWS[20]).all()
    put("one.h5", get("one.h5")[::-1])
    with pytest.raises(fb.ForebayError, match="has changed"):
        opened[150]
    with pytest.raises(FileNotFoundError):
        fb.open(f"{root}/none", storage_options=options)


def test_s3(tmp_path):
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p"]) as endpoint:
        s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="k", aws_secret_access_key="s")
        s3.create_bucket(Bucket="bucket")
        check(
            "s3://bucket",
            {"key": "k", "secret": "s", "endpoint_url": endpoint},
            lambda key, data: s3.put_object(Bucket="bucket", Key=key, Body=data),
            lambda key: s3.get_object(Bucket="bucket", Key=key)["Body"].read(),
            tmp_path,
        )
        assert "Uploads" not in s3.list_multipart_uploads(Bucket="bucket")
        assert not any(".partial" in own["Key"] for own in s3.list_objects_v2(Bucket="bucket")["Contents"])


@pytest.mark.skipif(not shutil.which("azurite-blob"), reason="Azurite is not installed")
def test_azure(tmp_path):
    flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--blobHost", "127.0.0.1"]
    with serving(["azurite-blob", *flags, "--blobPort"], AZURITE_ACCOUNTS=f"account:{KEY}") as endpoint:
        text = f"DefaultEndpointsProtocol=http;AccountName=account;AccountKey={KEY};BlobEndpoint={endpoint}/account"
        box = BlobServiceClient.from_connection_string(text).create_container("box")
        check(
            "az://box",
            {"connection_string": text},
            lambda key, data: box.upload_blob(key, data, overwrite=True),
            lambda key: box.download_blob(key).readall(),
            tmp_path,
        )
        signature = generate_container_sas("account", "box", KEY, permission="rl", expiry="2099-01-01T00:00:00Z")
        options = {"account_name": "account", "endpoint": f"{endpoint}/account"}
        assert len(fb.open(f"az://box/pets?{signature}", storage_options=options)) == 12
        with pytest.raises(OSError, match="denied"):
            fb.open("az://box/pets", storage_options=options | {"account_key": "d3Jvbmc="})
