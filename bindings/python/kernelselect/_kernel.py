"""A kernel of your own in one call: describe it, or tune it."""

import dataclasses
import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from typing import Any

from ._collector import Collector, Observer
from ._description import Argument, Description, Restriction, Verifier
from ._errors import LimitError
from ._habits import UNCHANGED, names_replacements
from ._host_arrays import is_array
from ._library import PathLike
from ._model import ConfigLike, DeviceLike, Family, Value
from ._restrictions import as_check
from ._results import ResultsLike
from ._tuning import Baseline, Budget, Problems, Progress, Run, Selector, tune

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
    if len(named) < len(given):
        raise LimitError(f"a family has at most {len(named)} sizes")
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
