"""Contexts and plans."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

from . import _abi
from ._enums import MISSES, number
from ._library import Handle, PathLike, address, calling_back, expect, lib, text_of
from ._model import (
    ConfigLike,
    DeviceLike,
    Family,
    Problem,
    Workload,
    as_config,
    as_device,
    as_family,
)
from ._results import ANY_WORKSPACE, Choice, Results, ResultsLike
from ._tuning import (
    Baseline,
    Budget,
    Progress,
    Run,
    Selector,
    budget_pointer,
    tune_options,
    watched_run,
)


@dataclass(frozen=True)
class ContextStats:
    compiles: int
    disk_cache_hits: int
    kernels_loaded: int
    inexact_problems: int
    substitute_launches: int


class Context(Handle):
    """One GPU with its results and loaded kernels. The options are those of ks_context_options.

    Keep it for as long as its launches are in flight or in a captured graph.
    """

    _release = lib.ks_context_release

    def __init__(
        self,
        results: ResultsLike = None,
        device: DeviceLike = None,
        *,
        cache_dir: PathLike | None = None,
        read_only_cache_dir: PathLike | None = None,
        cache_limit_bytes: int | None = None,
        miss: str = "compile",
        miss_budget: Budget | None = None,
        cublaslt: bool = False,
    ) -> None:
        self.device = as_device(device)
        self._families: set[Family] = set()  # the library may call their callbacks at any time
        options = _abi.ks_context_options(
            results=None if isinstance(results, Results) else results,
            store=results._as_parameter_ if isinstance(results, Results) else None,
            device=self.device._as_parameter_,
            cache_dir=cache_dir,
            read_only_cache_dir=read_only_cache_dir,
            cache_limit_bytes=cache_limit_bytes,
            miss=number(miss, MISSES, "miss"),
            miss_budget=budget_pointer(miss_budget),
            cublaslt=cublaslt,
        )
        self._create(lib.ks_context_create, ctypes.byref(options))
        if lib.ks_device_get_info(lib.ks_context_device(self)).contents.allows_cublaslt:
            self.device = self.device.allow_cublaslt()

    def _remember(self, problem: Problem) -> Problem:
        if expect(problem, Problem).family._has_callbacks:
            self._families.add(problem.family)
        return problem

    def tune(
        self,
        problems: Problem | list[Problem] | Workload,
        budget: Budget | None = None,
        *,
        weights: Sequence[float] | None = None,
        strategy: Selector | Baseline | str = "selector",
        seed: int = 0,
        log: PathLike | None = None,
        refresh: bool = False,
        progress: Progress | bool = False,
    ) -> Run:
        """As tune(), on this GPU and into the context's results, which it saves. Later launches
        use the winners. The problems are of one family."""
        listed = problems.problems if isinstance(problems, Workload) else problems
        posed = listed if isinstance(listed, list) else [listed]
        families = {self._remember(problem).family.name for problem in posed}
        if len(families) != 1:
            raise ValueError(f"expected problems of one family, not of {sorted(families)}")
        family = posed[0].family
        options = tune_options(family, problems, weights, strategy, budget, seed, None, log)
        options.refresh = refresh
        return watched_run(lib.ks_context_tune, self, family, options, progress)

    def prepare(
        self, problem: Problem, workspace_bytes: int = ANY_WORKSPACE, **varied: range
    ) -> None:
        """Compiles and loads what a range of sizes needs: prepare(problem, m=range(1, 257))."""
        if len(varied) > 1:
            raise ValueError(f"one size can vary, not {' and '.join(varied)}")
        options = _abi.ks_prepare_options(workspace_bytes=workspace_bytes)
        for name, values in varied.items():
            if not isinstance(values, range) or not values:
                raise ValueError(f"expected {name} as a range that is not empty, not {values!r}")
            options.size, options.step = _abi.encode(name), abs(values.step)
            options.first, options.last = sorted((values[0], values[-1]))
        with calling_back():
            lib.ks_context_prepare(self, self._remember(problem), ctypes.byref(options))

    def wait(self) -> None:
        """Returns once nothing is being compiled in the background."""
        lib.ks_context_wait(self)

    def reload(self) -> None:
        with calling_back():
            lib.ks_context_reload(self)

    def misses(self, family: Family | str) -> str:
        """The problems that were launched with no exact record, as a CSV workload."""
        return text_of(lib.ks_context_export_misses, self, as_family(family))

    @property
    def stats(self) -> ContextStats:
        stats = _abi.ks_context_stats()
        lib.ks_context_get_stats(self, ctypes.byref(stats))
        return ContextStats(*(getattr(stats, name) for name in ContextStats.__dataclass_fields__))


class Plan(Handle):
    """One chosen, loaded kernel. Pass it to gemm() or layernorm() as `plan`."""

    _release = lib.ks_plan_release

    def __init__(
        self,
        context: Context,
        problem: Problem,
        config: ConfigLike | None = None,
        workspace_bytes: int = ANY_WORKSPACE,
    ) -> None:
        self.context, self.problem = expect(context, Context), context._remember(problem)
        named = None if config is None else as_config(config, problem, context.device)
        options = _abi.ks_plan_options(
            config=address(named, Handle), workspace_bytes=workspace_bytes
        )
        with calling_back():
            self._create(lib.ks_plan_create, context, problem, ctypes.byref(options))
        self.choice = Choice(lib.ks_plan_get_choice(self).contents, problem.family)


default_contexts: dict[int, Context] = {}


def default_context(ordinal: int = 0) -> Context:
    """What launches on that GPU use unless they are given a context. It reads $KS_RESULTS."""
    # Threads that race each make a context, and all use the first.
    return default_contexts.get(ordinal) or default_contexts.setdefault(
        ordinal, Context(device=ordinal)
    )
