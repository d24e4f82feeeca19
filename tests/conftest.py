from pathlib import Path

import pytest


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
