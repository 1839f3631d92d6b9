"""Each test that takes `device` runs on the CPU, and again on a GPU if there is one."""

import pytest


@pytest.fixture
def cuda(gpu, monkeypatch):
    """Calls wait for our kernels, and even small ones train with them."""
    import torch

    import kernelselect.torch as kt
    from kernelselect.torch import _calls

    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    for limit in "LEAST_CAST_PRODUCT", "LEAST_TRAINED_PRODUCT", "LEAST_TRAINED_NORM":
        monkeypatch.setattr(_calls, limit, 0)
    kt.configure(repeatable=True)
    yield "cuda"
    kt.configure()


@pytest.fixture
def hopper(cuda, gpu):
    if gpu.capability != 90:
        pytest.skip("needs a Hopper GPU")
    return cuda


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture(autouse=True)
def fresh_start():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()
    yield
    torch.backends.cuda.matmul.allow_tf32 = False
