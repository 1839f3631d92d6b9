"""A kernel of your own in one call: describe it, tune it, or launch it from stored results."""

import ctypes
import dataclasses
import functools
import inspect
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from typing import Any

from ._arrays import Layout, Operand
from ._collector import Collector, Observer
from ._context import Context, Plan
from ._description import Argument, Description, Restriction, Verifier
from ._enums import ARRAY_DTYPES, dtype_name
from ._frameworks import Framework, frameworks
from ._habits import UNCHANGED, names_replacements
from ._host_arrays import is_array
from ._library import PathLike, lib
from ._model import ConfigLike, DeviceLike, Family, ProblemLike, Value
from ._restrictions import as_check
from ._results import Choice, ResultsLike, as_results
from ._tuning import Baseline, Budget, Problems, Progress, Run, Selector, tune

PLANS_KEPT = 1024
STRUCT_CODES = dict(zip(ARRAY_DTYPES, " e fdbhiqBHIQ  ", strict=True)) | {"bool": "?"}

Sizes = int | Sequence[int] | Mapping[str, int]
Arguments = Sequence[Any] | Mapping[str, Any]


def _by_name(given: Arguments, names: Iterable[str]) -> dict[str, Any]:
    return dict(given if isinstance(given, Mapping) else zip(names, given, strict=False))


def _argument(name: str, given: Any, expected: Any) -> Argument:
    if isinstance(given, Argument):
        return given if expected is None else dataclasses.replace(given, expected=expected)
    if not is_array(given):
        raise TypeError(
            f"expected an array, a scalar such as numpy.int32(5) or an Argument for {name}, "
            f"not {type(given).__name__}"
        )
    is_scalar = hasattr(given, "__array_interface__") and not given.ndim
    return Argument("scalar" if is_scalar else "inout", data=given, expected=expected)


def _add_arguments(description: Description, arguments: Arguments, answer: Arguments) -> None:
    named = _by_name(arguments, (f"argument{index}" for index in range(len(arguments))))
    expected = _by_name(answer, named)
    is_short = not isinstance(answer, Mapping) and len(answer) not in (0, len(named))
    if is_short or set(expected) - set(named):
        raise ValueError("expected an answer for each argument, None where there is none")
    for name, given in named.items():
        description.add_argument(name, _argument(name, given, expected.get(name)))


def _named_sizes(sizes: Sizes) -> dict[str, int]:
    is_one = isinstance(sizes, str) or not isinstance(sizes, Sized)
    given: Any = [sizes] if is_one else sizes
    named = _by_name(given, "xyzwvu")
    if any(isinstance(size, str) or callable(size) for size in named.values()):
        raise TypeError(
            "expected sizes that are numbers. For a grid that depends on parameters, give "
            f'grid="an expression". {UNCHANGED}'
        )
    return named


def _check_verifier(verify: Verifier) -> None:
    try:
        inspect.signature(verify).bind("problem", "config", "before", "after")
    except TypeError:
        raise TypeError(f"expected verify(problem, config, before, after). {UNCHANGED}") from None


def _add_restrictions(
    description: Description, given: Any, parameters: Collection[str], sizes: Collection[str]
) -> None:
    rules = [given] if isinstance(given, str) or callable(given) else list(given or ())
    checks = [as_check(rule, parameters, sizes) for rule in rules if not isinstance(rule, str)]
    for expression in (rule for rule in rules if isinstance(rule, str)):
        description.add_restriction(expression)
    if checks:
        description.set_restriction_callback(lambda *both: all(rule(*both) for rule in checks))


@names_replacements
def describe(
    name: str,
    source: str | PathLike,
    sizes: Sizes,
    arguments: Arguments,
    parameters: Mapping[str, Iterable[Value]],
    restrictions: Restriction | Sequence[Restriction] | None = None,
    *,
    answer: Arguments = (),
    atol: float = 0,
    rtol: float = 0,
    reference: ConfigLike | None = None,
    verify: Verifier | None = None,
    constants: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Value] | None = None,
    metrics: Mapping[str, str] | None = None,
    objective: str | None = None,
    maximize: bool = False,
    reference_kernel: str | Mapping[str, Any] | None = None,
    depends_on: str | Iterable[str] | None = None,
    check: bool = True,
    **kernel: Any,
) -> Family:
    """A family of a CUDA kernel. Further keywords go to Description.set_kernel().

    `sizes` is the problem to tune for: one to three numbers, which expressions call x, y and z, or
    a mapping with names of your own. `arguments` and `answer` are lists, or mappings by name.
    `reference_kernel` and `depends_on` are those of Description.set_check(), and check=False waives
    the check.
    """
    description = Description(name)
    named_sizes = _named_sizes(sizes)
    for size, default in named_sizes.items():
        description.add_size(size, default)
    if unknown := set(defaults or ()) - set(parameters):
        raise ValueError(f"the defaults name {', '.join(unknown)}, which the parameters lack")
    for parameter, values in parameters.items():
        description.add_parameter(parameter, values, (defaults or {}).get(parameter))
    _add_restrictions(description, restrictions, parameters, named_sizes)

    description.set_kernel(source, **kernel)
    _add_arguments(description, arguments, () if answer is None else answer)
    for constant, data in (constants or {}).items():
        description.add_argument(constant, Argument("constant", data=data))
    if verify:
        _check_verifier(verify)
    description.set_check(
        atol=atol,
        rtol=rtol,
        reference=reference,
        verify=verify,
        kernel=reference_kernel,
        depends_on=depends_on,
        waived=not check,
    )
    for metric, expression in (metrics or {}).items():
        description.add_metric(metric, expression)
    if objective:
        description.set_objective(objective, maximize)
    return description.family()


@names_replacements
def tune_kernel(
    name: str,
    source: str | PathLike,
    sizes: Sizes,
    arguments: Arguments,
    parameters: Mapping[str, Iterable[Value]],
    restrictions: Restriction | Sequence[Restriction] | None = None,
    *,
    problems: Problems = None,
    weights: Sequence[float] | None = None,
    strategy: Selector | Baseline | str = "selector",
    benchmarks: int | None = None,
    profiles: int | None = None,
    compiles: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    results: ResultsLike = None,
    log: PathLike | None = None,
    refresh: bool = False,
    progress: Progress | bool = True,
    observers: Sequence[Observer] = (),
    device: DeviceLike = None,
    **options: Any,
) -> Run:
    """describe(), Collector() and tune() in one call. Each gets the further keywords it knows.

    Candidates run in a worker process, so that one that faults costs only itself, unless
    `isolate` is False. Callbacks and observers run in this process either way.
    """
    measuring = set(inspect.signature(Collector).parameters) - {"objective", "maximize"}
    settings = {key: options.pop(key) for key in measuring & set(options)}
    family = describe(name, source, sizes, arguments, parameters, restrictions, **options)
    settings.setdefault("isolate", True)
    collector = Collector(family, device, **settings)
    for observer in observers:
        collector.observe(observer)
    return tune(
        collector,
        family.problem() if problems is None else problems,
        weights=weights,
        strategy=strategy,
        budget=Budget(benchmarks, profiles, compiles, seconds),
        seed=seed,
        results=results,
        log=log,
        refresh=refresh,
        progress=progress,
    )


def _scalar_bytes(name: str, value: Any, dtype: str | None) -> bytes:
    if isinstance(value, ctypes._SimpleCData | ctypes.Structure) and dtype is None:
        return bytes(value)
    if hasattr(value, "tobytes") and dtype in (None, dtype_name(value.dtype)):
        return bytes(value.tobytes())
    if dtype is None:
        raise TypeError(f"expected {name} with a width, such as numpy.int32({value!r})")
    try:
        return struct.pack(STRUCT_CODES[dtype], value)
    except (struct.error, OverflowError, KeyError):
        raise TypeError(f"expected {name} of type {dtype}, not {value!r}") from None


@functools.lru_cache(PLANS_KEPT)
def _checked_ordinal(
    name: str, layout: Layout, dtype: str | None, order: tuple[int, ...], ordinal: int | None
) -> int:
    """The array's GPU, which must be `ordinal` if that is known already. The array is contiguous,
    as it is or with its axes in the `order` that it was described with."""
    array = Operand(name, layout)
    if len(order) == len(array.shape) and array.even_stride() != 1:
        shape, strides = ([side[axis] for axis in order] for side in layout[:2])
        array = Operand(name, (shape, strides, *layout[2:]))
    array.expect(array.ordinal if ordinal is None else ordinal, *filter(None, [dtype]))
    array.expect_contiguous()
    return array.ordinal


class Kernel:
    """A kernel of your own, in the configuration that `results` choose for each GPU and size.

    `family` comes from describe() or a run, or is the path of a JSON description. Call it as
    kernel(sizes, *arguments), with contiguous PyTorch or CuPy arrays and with scalars. It runs on
    the framework's current stream. Keep it for as long as its launches are in a captured graph.
    """

    def __init__(self, family: Family | PathLike, results: ResultsLike = None) -> None:
        self.family = family if isinstance(family, Family) else Description(path=family).family()
        described = self.family  # not self, so that the caches make no cycle
        store = None if results is None else as_results(results)
        context = functools.cache(lambda ordinal: Context(store, ordinal))
        self._plan = functools.lru_cache(PLANS_KEPT)(
            lambda problem, ordinal: Plan(context(ordinal), described.problem(problem))
        )

    def _plan_for(self, problem: ProblemLike, ordinal: int) -> Plan:
        is_key = isinstance(problem, int | str | tuple)
        return self._plan(problem if is_key else str(self.family.problem(problem)), ordinal)

    def choice(self, problem: ProblemLike = None, ordinal: int = 0) -> Choice:
        """What runs for that problem on that GPU, and why."""
        return self._plan_for(problem, ordinal).choice

    def __call__(self, problem: ProblemLike, *arguments: Any) -> None:
        signature = self.family._signature or [
            (f"argument {index}", None, "inout" if getattr(given, "shape", ()) else "scalar", ())
            for index, given in enumerate(arguments)
        ]
        if len(arguments) != len(signature):
            names = ", ".join(name for name, *_ in signature)
            raise TypeError(f"expected the sizes and then {names}, not {len(arguments)} arguments")

        values, ordinal = [], None
        framework: Framework | None = None
        for (name, dtype, kind, order), given in zip(signature, arguments, strict=True):
            if kind == "scalar":
                values.append(_scalar_bytes(name, given, dtype))
                continue
            own = frameworks[type(given)]
            own.admit((), (given,))
            ordinal = _checked_ordinal(name, own.layout(given), dtype, order, ordinal)
            if kind == "output":  # describe() calls every plain array "inout", inputs too
                own.before_writing(given)
            framework = framework or own
            values.append(struct.pack("P", own.address(given)))

        plan = self._plan_for(problem, ordinal or 0)
        stream = framework.current_stream(ordinal or 0) if framework else None
        lib.ks_plan_launch(plan, (ctypes.c_char_p * len(values))(*values), len(values), stream)
