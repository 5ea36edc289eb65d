import pytest


@pytest.fixture(autouse=True)
def predict_on_cuda_too(request, monkeypatch):
    """A model fitted on CUDA predicts where "auto" says, which for small tables is the CPU."""
    if request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("GPUTREE_BACKEND", "cuda")
