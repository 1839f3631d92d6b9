"""tune_kernel(), with Kernel Tuner's arguments and return values."""

import random
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from .._collector import Collector
from .._description import Description
from .._library import PathLike
from .._model import Device
from ._arguments import DEFAULT_ATOL, describe_check
from ._cache import Cache
from ._formulas import Params
from ._output import start_log
from ._parameters import Parameters, as_text
from ._program import Program, find_block_names
from ._refusals import refuse_keywords
from ._restrictions import Restrictions
from ._results import PHASES, Objective, observed_signals
from ._session import SCORE, Session
from ._strategies import Strategy

SECONDS_PER_LAUNCH = 5  # a candidate that takes longer is taken to hang


def _environment(gpu: Device) -> dict[str, Any]:
    return {
        "device_name": gpu.name,
        "cuda_version": gpu.driver_version,
        "compute_capability": str(gpu.capability),
        "device_properties": {key: value for key, value in vars(gpu).items() if key[0] != "_"},
    }


def _open_cache(path: PathLike, program: Program, session: Session) -> Cache:
    cache, values = Cache(path), session.parameters.values
    cache.expect(kernel_name=program.name, tune_params_keys=list(values))
    if callable(program.problem_size):
        cache.header.setdefault("problem_size", "callable")
    else:
        cache.expect(problem_size=program.problem_size)

    listed = cache.header.setdefault("tune_params", {})  # it covers the entries of every run
    for name, given in values.items():
        both = [*listed.get(name, ()), *given.values()]
        listed[name] = list({as_text(value): value for value in both}.values())
    cache.header["objective"] = [session.objective.name]
    return cache


def _conclude(session: Session, started: float) -> dict[str, Any]:
    if session.strategy.name == "exhaustive":
        session.results.sort(key=session.parameters.position)
    best = session.objective.best(session.results)
    if best is None:
        raise RuntimeError(f"no configuration has a finite {session.objective.name}")
    if not session.quiet:
        print(f"\nBEST PERFORMING CONFIGURATION FOR OBJECTIVE {session.objective.name}:")
        print(session.line(best))

    totals = {
        f"total_{phase}_time": sum(result[f"{phase}_time"] for result in session.results)
        for phase in PHASES
    }
    # Compiles overlap, so their times may add up to more than the whole run's.
    overhead = max(1e3 * (time.perf_counter() - started) - sum(totals.values()), 0)
    return {"best_config": best, **totals, "overhead_time": overhead}


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = DEFAULT_ATOL,
    verify: Callable[..., object] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: None = None,
    compiler: None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: int | None = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: PathLike | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: None = None,
    observers: Sequence[Any] | None = None,
    objective: str | list[str] | None = None,
    objective_higher_is_better: bool | list[bool] | None = None,
    objectives: Mapping[str, bool] | None = None,
    seed: int | None = None,
) -> tuple[list[Params], dict[str, Any]]:
    """Gives a dict for each configuration tried, and one about the run, with its "best_config".

    A configuration that fails has "__error__" and "failure" in place of "time". If all fail, a
    RuntimeError lists the causes. What has no counterpart here raises an UnsupportedError.
    """
    started = time.perf_counter()
    refuse_keywords(
        lang, platform=platform, texmem_args=texmem_args, compiler=compiler, parallel=parallel
    )
    if iterations < 1:
        raise ValueError(f"expected at least one iteration, not {iterations}")
    start_log(kernel_name, log)
    parameters = Parameters(tune_params)
    session = Session(
        parameters,
        Restrictions(restrictions, parameters),
        Objective(metrics, objective, objective_higher_is_better, objectives),
        Strategy(strategy, strategy_options),
        random.getrandbits(63) if seed is None else seed,
        quiet,
        verbose,
    )
    program = Program(
        kernel_name,
        kernel_source,
        problem_size,
        (grid_div_x, grid_div_y, grid_div_z),
        find_block_names(block_size_names, tune_params),
        smem_args,
        compiler_options,
        defines,
    )
    if not set(program.block_names) & set(tune_params):
        warnings.warn("no parameter sets the block's size, so it has 256 threads", stacklevel=2)
    stored = _open_cache(cache, program, session) if cache else None
    description = Description(kernel_name)
    parameters.describe(description)

    if simulation_mode:
        if not stored or not stored.entries:
            raise ValueError("simulation_mode needs a cache that has results")
        session.simulate(description, stored)
        environment = {
            "device_name": stored.header.get("device_name"),
            "simulation": True,
            "simulated_time": session.simulated_ms,
        }
    else:
        signals = observed_signals(observers)
        session.restrictions.add(program.block_limit(tune_params))
        program.describe(description, parameters)
        describe_check(description, arguments, cmem_args, answer, atol, verify)
        gpu = Device(device)
        environment = _environment(gpu)
        if not quiet:
            print(f"Using: {gpu.name}")
        if stored:
            stored.expect(device_name=gpu.name)
            stored.expect_code(program.fingerprint())
            session.resume(stored)
        session.restrictions.describe(description)
        collector = Collector(
            description.family(),
            gpu,
            samples=iterations,
            objective=SCORE,
            maximize=session.objective.maximize,
            warm_cache=True,  # Kernel Tuner launches on one set of arrays
            energy=bool(signals),
            isolate=True,
            time_limit_seconds=SECONDS_PER_LAUNCH * (iterations + 1),
        )
        with stored.appending() if stored else nullcontext():
            session.measure(collector, signals, stored)

    environment |= {"iterations": iterations, "compiler_options": compiler_options}
    return session.results, environment | _conclude(session, started)
