import os
from pathlib import Path

import pytest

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
