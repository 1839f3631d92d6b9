"""Families of your own: a CUDA kernel, or a host function that times a whole algorithm."""

import ctypes
import itertools
import math
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._abi import decode, encode, encode_path
from ._collector import set_signals
from ._enums import (
    ARGUMENT_KINDS,
    ARRAY_DTYPES,
    BOTTLENECKS,
    OUTCOMES,
    dtype_name,
    dtype_number,
    dtype_size,
    number,
)
from ._errors import CancelledError
from ._host_arrays import HostLayout
from ._library import Handle, PathLike, callback, lib, paths, strings
from ._model import Config, ConfigLike, Family, Problem, Value, settings, to_c_value

Expression = str | int
Axes = Expression | Sequence[Expression | None] | None
Restriction = str | Callable[..., object]

# Gets a host copy of each argument, before and after the launch: NumPy arrays for those that were
# described with data, and addresses, valid during the call, for the others.
Verifier = Callable[[Problem, Config, list[Any], list[Any]], object]

# Runs a configuration once. Gives microseconds, or signals with "time_us" among them, or the name
# of an outcome, such as "wrong".
HostFunction = Callable[[Problem, Config], float | Mapping[str, float] | str]

# Gives what differs from the description for one configuration: any of "source", "entry", "block",
# "grid" and "shared_bytes", as in ks_kernel_instance.
Generator = Callable[[Problem, Config], Mapping[str, Any]]


@dataclass(frozen=True)
class Argument:
    """The data that tuning runs on, as in ks_argument.

    `kind` is "input", "output" (poisoned before each check, unless it has contents), "inout"
    (restored before each check), "scalar" or "constant". `count`, `value` and `expected_value` are
    expressions over the problem's sizes; the last two may read `i`, the element's index. `data` and
    `expected` are arrays of NumPy, CuPy or PyTorch, and the kernel sees `data` in its memory order.
    """

    kind: str
    dtype: object = None
    count: Expression | None = None
    value: Expression | float | None = None
    data: Any = None
    expected: Any = None
    expected_value: Expression | float | None = None


def _axes(expressions: Axes) -> Any:
    given = [expressions] if isinstance(expressions, Expression | None) else list(expressions)
    if len(given) > 3:
        raise ValueError(f"expected at most three axes, not {given}")
    return (ctypes.c_char_p * 3)(*map(encode, given))


def _kernel_options(
    source: str | PathLike | None = None,
    *,
    entry: str | None = None,
    compiler_options: Sequence[str] = (),
    include_dirs: Sequence[PathLike] = (),
    block: Axes = None,
    grid: Axes = None,
    grid_divisor: Axes = None,
    shared_bytes: Expression | None = None,
) -> _abi.ks_kernel_options:
    is_code = isinstance(source, str) and ("\n" in source or not source.endswith(".cu"))
    flags, folders = strings(compiler_options), paths(include_dirs)
    return _abi.ks_kernel_options(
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


def _packed(array: Any, layout: HostLayout, what: str) -> tuple[ctypes.c_void_p, int]:
    """The array's address in the library's terms, and how many of the library's elements it has."""
    if array is None:
        return ctypes.c_void_p(), 0
    own = HostLayout.of(array, what)
    if own.dtype != layout.dtype:
        raise TypeError(f"expected {what} of type {layout.dtype}, not {own.dtype}")
    data = layout.pack(array)
    owner = ctypes.c_char_p(data or None)  # a cast keeps this alive, but not bare bytes
    return ctypes.cast(owner, ctypes.c_void_p), len(data) // dtype_size(layout.elements()[0])


def _fill_instance(instance: _abi.ks_kernel_instance, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if key in ("block", "grid"):
            sides = list(value) if isinstance(value, Iterable) else [value]
            value = (*map(int, sides), *[1] * (3 - len(sides)))
        elif key in ("source", "entry"):
            value = encode(value)
        elif key != "shared_bytes":
            raise ValueError(f"a generator gives source, entry, block, grid or shared_bytes: {key}")
        setattr(instance, key, value)


class Description(Handle):
    """A family in the making. The methods are those of custom.h; describe() calls them for you."""

    _release = lib.ks_description_release

    def __init__(self, name: str | None = None, *, path: PathLike | None = None) -> None:
        """An empty description called `name`, or the JSON or T1 description at `path`."""
        if (name is None) == (path is None):
            raise TypeError("give either a name or a path")
        function = lib.ks_description_create if path is None else lib.ks_description_load
        self._create(function, encode(name) if path is None else encode_path(path))
        self._is_from_file = path is not None
        self._arguments = list(self._loaded_arguments())
        self._callbacks: dict[str, object] = {}
        self._families: weakref.WeakValueDictionary[int, Family] = weakref.WeakValueDictionary()

    def _loaded_arguments(self) -> Iterator[tuple[str, str, str, HostLayout | None]]:
        """Each one's name, dtype and kind. Only an array that Python adds has a layout."""
        kind, dtype = ctypes.c_int(), ctypes.c_int()
        for index in itertools.count():
            name = lib.ks_description_argument(self, index, ctypes.byref(kind), ctypes.byref(dtype))
            if name is None:
                return
            yield decode(name), ARRAY_DTYPES[dtype.value], ARGUMENT_KINDS[kind.value], None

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
        if default != int(default) or abs(default) >= 2**63:
            raise ValueError(f"expected a 64-bit whole number as the size {name}, not {default!r}")
        lib.ks_description_add_size(self, encode(name), int(default))

    def add_parameter(
        self, name: str, values: Iterable[Value], default: Value | None = None
    ) -> None:
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"expected a list of values for {name}, not {values!r}")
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
            raise TypeError(
                f'expected an expression for {name}, such as "2 * n / time_us"; '
                "kernelselect.kernel_tuner takes functions"
            )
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
        block: Axes = None,
        grid: Axes = None,
        grid_divisor: Axes = None,
        shared_bytes: Expression | None = None,
    ) -> None:
        """`source` is the code itself, or its path: a pathlib.Path, or a name that ends in .cu."""
        options = _kernel_options(
            source,
            entry=entry,
            compiler_options=compiler_options,
            include_dirs=include_dirs,
            block=block,
            grid=grid,
            grid_divisor=grid_divisor,
            shared_bytes=shared_bytes,
        )
        lib.ks_description_set_kernel(self, ctypes.byref(options))

    def set_generator(self, generate: Generator, version: str | None = None) -> None:
        """For a kernel whose code or geometry a function works out for each configuration."""
        wrap, latest = self._wrapper(), threading.local()

        def run(problem: int, config: int, address: int) -> int:
            latest.instance = _abi.ks_kernel_instance.from_address(address)  # keeps its strings
            _fill_instance(latest.instance, generate(*wrap(problem, config)))
            return 0

        function = self._callback("generate", _abi.ks_generate_fn, run, CancelledError.status)
        lib.ks_description_set_generator(self, function, None, encode(version))

    def add_argument(self, name: str, argument: Argument) -> None:
        """In the order in which the kernel takes them."""
        given = _abi.ks_argument(
            name=name,
            kind=number(argument.kind, ARGUMENT_KINDS, f"the kind of {name}"),
            count=argument.count,
            value=argument.value,
            expected_value=argument.expected_value,
        )
        sample = argument.expected if argument.data is None else argument.data
        layout = None if sample is None else HostLayout.of(sample, name)
        dtype = layout.dtype if layout and argument.dtype is None else dtype_name(argument.dtype)
        if layout is None:
            given.dtype = dtype_number(dtype)
        elif layout.dtype != dtype:
            raise TypeError(f"expected {name} of type {dtype}, not {layout.dtype}")
        else:
            elements, fields = layout.elements()
            given.dtype, given.fields = dtype_number(elements), encode(fields)
            data, given.data_count = _packed(argument.data, layout, name)
            expected, given.expected_count = _packed(argument.expected, layout, f"{name}'s answer")
            given.data, given.expected = data, expected
            if math.prod(layout.shape) == 0:
                given.count = b"0"
        lib.ks_description_add_argument(self, ctypes.byref(given))
        self._arguments.append((name, dtype, argument.kind, layout))

    def set_check(
        self,
        *,
        atol: float = 0,
        rtol: float = 0,
        reference: ConfigLike | None = None,
        verify: Verifier | None = None,
        kernel: str | Mapping[str, Any] | None = None,
        depends_on: str | Iterable[str] | None = None,
        waived: bool = False,
    ) -> None:
        """Outputs are checked by `verify`, else against their expected data, else the reference.

        That is `kernel`, or else the family's own, in the configuration `reference`. `kernel` is
        another entry of the same source, or the keywords of set_kernel(). `depends_on` names the
        parameters that change the right answer.
        """
        names = [depends_on] if isinstance(depends_on, str) else depends_on
        options = _abi.ks_check_options(
            absolute=atol,
            relative=rtol,
            reference=settings(reference) if isinstance(reference, Mapping) else reference,
            depends_on=",".join(names) if names else None,
            waived=waived,
        )
        if kernel is not None:
            keywords: Mapping[str, Any] = {"entry": kernel} if isinstance(kernel, str) else kernel
            options.kernel = ctypes.pointer(_kernel_options(**keywords))
        wrap, arguments = self._wrapper(), self._arguments

        def copies(addresses: Any) -> list[Any]:
            return [
                layout.unpack(addresses[index]) if layout else addresses[index]
                for index, (*_, layout) in enumerate(arguments)
            ]

        def check(problem: int, config: int, before: Any, after: Any) -> bool:
            assert verify
            return bool(verify(*wrap(problem, config), copies(before), copies(after)))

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
        family._is_from_file = self._is_from_file
        family._signature = [
            (name, dtype, kind, layout.order if layout else ())
            for name, dtype, kind, layout in self._arguments
            if kind != "constant"
        ]
        self._families[family._as_parameter_.value or 0] = family
        return family
