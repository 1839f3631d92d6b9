"""Families of your own: a CUDA kernel, or a host function that times a whole algorithm."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._abi import encode, encode_path
from ._collector import set_signals
from ._enums import ARGUMENT_KINDS, BOTTLENECKS, OUTCOMES, dtype_name, dtype_number, number
from ._library import Handle, PathLike, callback, lib, paths, strings
from ._model import Config, ConfigLike, Family, Problem, Value, settings, to_c_value

Expression = str | int
Restriction = str | Callable[[Problem, Config], object] | Callable[[Config], object]

# Gets a host copy of each argument, before and after the launch: NumPy arrays for those that were
# described with data, and addresses, valid during the call, for the others.
Verifier = Callable[[Problem, Config, list[Any], list[Any]], object]

# Runs a configuration once. Gives microseconds, or signals with "time_us" among them, or the name
# of an outcome, such as "wrong".
HostFunction = Callable[[Problem, Config], float | Mapping[str, float] | str]


@dataclass(frozen=True)
class Argument:
    """The data that tuning runs on, as in ks_argument. `data` and `expected` are NumPy arrays.

    `kind` is "input", "output" (poisoned before each check), "inout" (restored before each check),
    "scalar" or "constant". `count` and `value` are expressions over the problem's sizes.
    """

    kind: str
    dtype: object = None
    count: Expression | None = None
    value: Expression | float | None = None
    data: Any = None
    expected: Any = None


def _axes(expressions: Expression | Sequence[Expression | None] | None) -> Any:
    given = [expressions] if isinstance(expressions, Expression | None) else list(expressions)
    if len(given) > 3:
        raise ValueError(f"expected at most three axes, not {given}")
    return (ctypes.c_char_p * 3)(*map(encode, given))


def _host_bytes(array: Any, what: str, dtype: object) -> tuple[ctypes.c_void_p, int]:
    if array is None:
        return ctypes.c_void_p(), 0
    if not hasattr(array, "__array_interface__"):
        raise TypeError(f"expected a NumPy array for {what}, not {type(array).__name__}")
    if dtype_name(array.dtype) != dtype_name(dtype):
        raise TypeError(f"expected {what} of type {dtype_name(dtype)}, not {array.dtype}")
    owner = ctypes.c_char_p(array.tobytes())  # a cast keeps this alive, but not bare bytes
    return ctypes.cast(owner, ctypes.c_void_p), array.size


def _host_view(like: Any, address: int) -> Any:
    if like is None or not address:
        return address
    import numpy  # `like` is one of its arrays, so it is there

    memory = (ctypes.c_char * like.nbytes).from_address(address)
    return numpy.frombuffer(memory, like.dtype).reshape(like.shape).copy()


class Description(Handle):
    """A family in the making. The methods are those of custom.h; describe() calls them for you."""

    _release = lib.ks_description_release

    def __init__(self, name: str | None = None, *, path: PathLike | None = None) -> None:
        """An empty description called `name`, or the JSON or T1 description at `path`."""
        if (name is None) == (path is None):
            raise TypeError("give either a name or a path")
        function = lib.ks_description_create if path is None else lib.ks_description_load
        self._create(function, encode(name) if path is None else encode_path(path))
        self._is_complete = path is None  # whether Python has seen every argument
        self._arguments: dict[str, Argument] = {}
        self._callbacks: dict[str, object] = {}
        self._families: weakref.WeakValueDictionary[int, Family] = weakref.WeakValueDictionary()

    def _callback(self, name: str, kind: Any, function: Callable[..., Any], failure: object) -> Any:
        self._callbacks[name] = callback(kind, function, failure)
        return self._callbacks[name]

    def _wrapper(self) -> Callable[[int, int], tuple[Problem, Config]]:
        """For callbacks, which must not keep the description or its families alive."""
        families = self._families

        def wrap(problem: int, config: int) -> tuple[Problem, Config]:
            family = families[lib.ks_problem_family(problem)]
            return Problem._copied(problem, family), Config._copied(config, family)

        return wrap

    def add_size(self, name: str, default: int = 0) -> None:
        lib.ks_description_add_size(self, encode(name), default)

    def add_parameter(
        self, name: str, values: Iterable[Value], default: Value | None = None
    ) -> None:
        if isinstance(values, str):
            raise TypeError(f"expected a list of values for {name}, not one string")
        items = [to_c_value(value) for value in values]
        usual = None if default is None else ctypes.byref(to_c_value(default))
        array = (_abi.ks_value * len(items))(*items)
        lib.ks_description_add_parameter(self, encode(name), array, len(items), usual)

    def add_restriction(self, expression: str) -> None:
        lib.ks_description_add_restriction(self, encode(expression))

    def set_restriction_callback(self, is_legal: Callable[[Problem, Config], object]) -> None:
        wrap = self._wrapper()
        function = self._callback(
            "is_legal", _abi.ks_restriction_fn, lambda *both: bool(is_legal(*wrap(*both))), False
        )
        lib.ks_description_set_restriction_callback(self, function, None)

    def add_metric(self, name: str, expression: str) -> None:
        if not isinstance(expression, str):
            raise TypeError(f'expected an expression for {name}, such as "2 * n / time_us"')
        lib.ks_description_add_metric(self, encode(name), encode(expression))

    def set_objective(self, signal: str, maximize: bool = False) -> None:
        lib.ks_description_set_objective(self, encode(signal), maximize)

    def add_hint(self, bottleneck: str, parameter: str, direction: int = 0) -> None:
        kind = number(bottleneck, BOTTLENECKS, "the bottleneck")
        lib.ks_description_add_hint(self, kind, encode(parameter), direction)

    def set_kernel(
        self,
        source: str | PathLike,
        *,
        entry: str | None = None,
        compiler_options: Sequence[str] = (),
        include_dirs: Sequence[PathLike] = (),
        block: Expression | Sequence[Expression | None] | None = None,
        grid: Expression | Sequence[Expression | None] | None = None,
        grid_divisor: Expression | Sequence[Expression | None] | None = None,
        shared_bytes: Expression | None = None,
    ) -> None:
        """`source` is the code itself, or its path: a pathlib.Path, or a name that ends in .cu."""
        is_code = isinstance(source, str) and ("\n" in source or not source.endswith(".cu"))
        flags, folders = strings(compiler_options), paths(include_dirs)
        options = _abi.ks_kernel_options(
            source=source if is_code else None,
            source_path=None if is_code else source,
            entry=entry,
            compiler_options=flags,
            compiler_option_count=len(flags),
            include_dirs=folders,
            include_dir_count=len(folders),
            block=_axes(block),
            grid=_axes(grid),
            grid_divisor=_axes(grid_divisor),
            shared_bytes=shared_bytes,
        )
        lib.ks_description_set_kernel(self, ctypes.byref(options))

    def add_argument(self, name: str, argument: Argument) -> None:
        """In the order in which the kernel takes them."""
        sample = argument.expected if argument.data is None else argument.data
        dtype = argument.dtype if argument.dtype is not None else getattr(sample, "dtype", None)
        given = _abi.ks_argument(
            name=name,
            kind=number(argument.kind, ARGUMENT_KINDS, f"the kind of {name}"),
            dtype=dtype_number(dtype),
            count=argument.count,
            value=argument.value,
        )
        data, given.data_count = _host_bytes(argument.data, name, dtype)
        expected, given.expected_count = _host_bytes(argument.expected, f"{name}'s answer", dtype)
        given.data, given.expected = data, expected
        lib.ks_description_add_argument(self, ctypes.byref(given))
        self._arguments[name] = Argument(argument.kind, dtype_name(dtype), data=sample)

    def set_check(
        self,
        *,
        atol: float = 0,
        rtol: float = 0,
        reference: ConfigLike | None = None,
        verify: Verifier | None = None,
    ) -> None:
        """Outputs are held against `verify`, else their expected data, else `reference`."""
        text = settings(reference) if isinstance(reference, Mapping) else reference
        options = _abi.ks_check_options(absolute=atol, relative=rtol, reference=text)
        wrap, arguments = self._wrapper(), self._arguments

        def check(problem: int, config: int, before: Any, after: Any) -> bool:
            assert verify
            samples = list(enumerate(argument.data for argument in arguments.values()))
            old, new = ([_host_view(x, side[i]) for i, x in samples] for side in (before, after))
            return bool(verify(*wrap(problem, config), old, new))

        if verify:
            options.verify = self._callback("verify", _abi.ks_verify_fn, check, False)
        lib.ks_description_set_check(self, ctypes.byref(options))

    def set_host_function(self, measure: HostFunction, version: str | None = None) -> None:
        """Instead of a kernel. Change `version` when the code changes, to mark results as stale."""
        wrap = self._wrapper()

        def run(trial: int, time_us: Any) -> int:
            found = measure(*wrap(lib.ks_trial_problem(trial), lib.ks_trial_config(trial)))
            if isinstance(found, str):
                return number(found, OUTCOMES, "the outcome")
            signals = dict(found) if isinstance(found, Mapping) else {"time_us": found}
            time_us[0] = float(signals.pop("time_us"))
            set_signals(trial, signals)
            return OUTCOMES.index("ok")

        function = self._callback("measure", _abi.ks_measure_fn, run, OUTCOMES.index("faulted"))
        lib.ks_description_set_host_function(self, function, None, encode(version))

    def family(self) -> Family:
        family = Family._made_by(lib.ks_family_create, self)
        family._owner = list(self._callbacks.values())
        family._has_callbacks = bool(self._callbacks)
        family._is_host_function = "measure" in self._callbacks
        if self._is_complete:
            family._signature = [
                (name, str(argument.dtype), argument.kind)
                for name, argument in self._arguments.items()
                if argument.kind != "constant"
            ]
        self._families[family._as_parameter_.value or 0] = family
        return family
