"""One configuration's source, entry, block and grid, by Kernel Tuner's conventions."""

import hashlib
import math
import os
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._description import Description
from ._formulas import Params, evaluate, substitute
from ._nvcc import implicit_includes, nvrtc_options
from ._parameters import Parameters
from ._refusals import refusal

USUAL_BLOCK_NAMES = ("block_size_x", "block_size_y", "block_size_z")
USUAL_BLOCK = (256, 1, 1)
MOST_THREADS = 1024
GRID_NAMES = ("grid_size_x", "grid_size_y", "grid_size_z")


def find_block_names(given: Sequence[str] | None, parameters: Collection[str]) -> list[str]:
    """The usual names count in any case, such as BLOCK_SIZE_X."""
    if isinstance(given, str) or len(given or ()) > 3:
        raise ValueError(f"expected a list of at most three block_size_names, not {given!r}")
    spelled = {name.lower(): name for name in parameters} | {name: name for name in parameters}
    names = [*(given or ()), *(spelled.get(n, n) for n in USUAL_BLOCK_NAMES[len(given or ()) :])]
    if missing := [name for name in given or () if name not in parameters]:
        warnings.warn(f"block_size_names has {missing[0]}, which is no parameter", stacklevel=3)
    return names


def _path_of(source: Any) -> Path | None:
    """The file that `source` names. None if it is code, or a function that gives code."""
    is_name = isinstance(source, str) and re.fullmatch(r"[^;{}\n]+\.\w+", source)
    return Path(source).expanduser() if is_name or isinstance(source, os.PathLike) else None


def _refuse_other_languages(code: str) -> None:
    """A source may include its kernel from another file, and a simulation needs none."""
    if "__global__" not in code and "__kernel" in code:
        raise refusal("OpenCL", "kernels are CUDA")
    if "__global__" not in code and "#include" not in code and code.strip():
        raise refusal("Tuning host code", "see kernelselect.Description.set_host_function()")


def _in_c(value: object) -> str:
    return str(value).lower() if str(value) in ("True", "False") else str(value)


def _product(divisor: Any, params: Params) -> float:
    if isinstance(divisor, str):
        return int(evaluate(divisor, params))
    if isinstance(divisor, Iterable):
        return math.prod(_product(factor, params) for factor in divisor)
    return float(evaluate(divisor, params))


@dataclass
class Program:
    """The arguments of tune_kernel() and run_kernel() that say what is compiled and launched."""

    name: str
    source: Any
    problem_size: Any
    grid_divisors: tuple[Any, Any, Any]
    block_names: list[str]
    smem_args: Mapping[str, Any] | None
    compiler_options: Sequence[str] | None
    defines: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        main, *others = self.source if isinstance(self.source, list) else [self.source]
        self.path = _path_of(main)
        self.code = self.path.read_text("utf-8-sig", "replace") if self.path else main
        if isinstance(self.code, str):
            _refuse_other_languages(self.code)
        self.included = [Path(other).expanduser() for other in others]
        if unknown := set(self.smem_args or ()) - {"size"}:
            raise refusal(f'smem_args["{unknown.pop()}"]', 'give "size" alone')

    def block(self, params: Params) -> list[int]:
        sides = zip(self.block_names, USUAL_BLOCK, strict=True)
        return [int(params.get(name, usual)) for name, usual in sides]

    def block_limit(self, parameters: Collection[str]) -> str:
        """The restriction that a block has no more threads than a GPU allows."""
        sides = zip(self.block_names, USUAL_BLOCK, strict=True)
        factors = (f"int({name})" if name in parameters else str(usual) for name, usual in sides)
        return f"{' * '.join(factors)} <= {MOST_THREADS}"

    def fingerprint(self) -> str:
        """A hash of the files and the options. It leaves out code that a function gives."""
        texts = [self.code if isinstance(self.code, str) else "", *(self.compiler_options or ())]
        texts += [path.read_text(errors="replace") for path in self.included]
        return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]

    def grid(self, params: Params) -> list[int]:
        size = self.problem_size(dict(params)) if callable(self.problem_size) else self.problem_size
        sizes = list(size) if isinstance(size, Iterable) and not isinstance(size, str) else [size]
        if len(sizes) > 3:
            raise ValueError(f"expected a problem_size of at most three axes, not {size}")
        grid = []
        for side, divisor, name in zip(
            [*sizes, 1, 1], self.grid_divisors, self.block_names, strict=False
        ):
            count = _product(params.get(name, 1) if divisor is None else divisor, params)
            grid.append(math.ceil(int(evaluate(side, params)) / count) if count else 0)
        return grid

    def macros(self, params: Params) -> dict[str, str]:
        """The macros that the source gets, with their values as C."""
        if self.defines is None:
            geometry = self.grid(params) + self.block(params)
            usual = dict(zip([*GRID_NAMES, *self.block_names], geometry, strict=True))
            return {name: _in_c(value) for name, value in (usual | params).items()}
        words = {name: _in_c(value) for name, value in params.items()}
        return {
            name: _in_c(value(dict(params))) if callable(value) else substitute(_in_c(value), words)
            for name, value in self.defines.items()
        }

    def text(self, params: Params) -> str:
        code = self.code(dict(params)) if callable(self.code) else self.code
        if not isinstance(code, str):
            raise TypeError(f"expected code, a file or a function as kernel_source, not {code!r}")

        # The library defines these itself, and hides the parameters from headers such as CUB's.
        predefined = [*params, "kernel_tuner"]
        lines = implicit_includes(code)
        if self.defines is not None:
            lines += [f"#undef {name}" for name in predefined]
        for name, value in self.macros(params).items():
            if not name.isidentifier():
                raise ValueError(f"defines has {name!r}, which is no name for a macro")
            if "loop_unroll_factor" in name:
                lines += [f"#undef {name}", f"constexpr int {name} = {value};"]
                if value == "0":  # leaves the choice to the compiler
                    code = re.sub(rf"#[ \t]*pragma[ \t]+unroll[ \t]+{name}\b", "", code)
            elif self.defines is not None or name not in params:
                lines.append(f"#define {name} " + value.replace("\n", "\\\n"))
        return "\n".join([*lines, "#line 1", code])

    def instance(self, params: Params) -> dict[str, Any]:
        return {
            "source": self.text(params),
            "entry": substitute(self.name, {name: _in_c(value) for name, value in params.items()}),
            "block": self.block(params),
            "grid": self.grid(params),
            "shared_bytes": int(evaluate((self.smem_args or {}).get("size", 0), params)),
        }

    def describe(self, description: Description, parameters: Parameters) -> None:
        description.set_kernel(
            self.path or "",  # the generator gives the code; a path tells where its headers are
            compiler_options=nvrtc_options(self.compiler_options or ()),
            include_dirs=[path.parent for path in self.included],
            block=1,
            grid=1,
        )
        description.set_generator(lambda _, config: self.instance(parameters.of(config)))
