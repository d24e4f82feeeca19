import os
from pathlib import Path

import pytest
from servers import Server

# These libraries would otherwise call their makers' servers.
os.environ |= {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1"}


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Where indexes are kept, which for a test is never the user's own folder."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FOREBAY_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(params=["auto", "lazy", "mmap", "eager"])
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def samples():
    """Real files from elsewhere, which lie beside the checkout and are not part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the shared sample files are absent")
    return folder


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    """No test finds the user's own keys, or reaches a cloud: unless it says otherwise, a store is a closed port."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "AZURE_", "GOOGLE_", "HF_T", "HUGGING")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_ENDPOINT", "HF_ENDPOINT"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "HF_TOKEN_PATH"):
        monkeypatch.setenv(name, "/nonexistent")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def server(tmp_path, monkeypatch, no_cloud):
    """A stand-in for every store, whose bucket `b` is the folder `server.bucket`."""
    own = Server(tmp_path / "store")
    own.bucket = own.folder / "b"
    own.bucket.mkdir(parents=True)
    for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "HF_ENDPOINT"):
        monkeypatch.setenv(name, own.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-key")
    yield own
    own.close()
