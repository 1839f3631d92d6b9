"""What Kernel Tuner offers that has no counterpart here."""

from collections.abc import Iterable

from .._errors import UnsupportedError

CUDA_BACKENDS = ("CUDA", "CUPY", "NVCUDA", "PYCUDA")
REASONS = {
    "platform": "it chooses among OpenCL's platforms, and kernels here are CUDA",
    "texmem_args": "pass the texture as a plain array",
    "compiler": "NVRTC compiles every kernel",
    "parallel": "one GPU does the timing, while all cores compile",
}


def refusal(what: str, advice: str) -> UnsupportedError:
    return UnsupportedError(f"{what} has no counterpart in kernelselect: {advice}")


def refuse_keywords(lang: str | None, **given: object) -> None:
    if lang and lang.upper() not in CUDA_BACKENDS:
        raise refusal(f'lang="{lang}"', "kernels are CUDA")
    for keyword, value in given.items():
        if value:
            raise refusal(keyword, REASONS[keyword])


def refuse_parameters(names: Iterable[str]) -> None:
    for name in names:
        if name in ("grid_size_x", "grid_size_y", "grid_size_z", "time"):
            raise ValueError(f"a parameter cannot be called {name}")
        if name.startswith(("nvml_", "tegra_")) or name == "cuda_sm_percentage":
            raise refusal(f"the parameter {name}", "the GPU's settings are never changed")
