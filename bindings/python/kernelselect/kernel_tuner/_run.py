"""run_kernel(): one launch, for its outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._collector import Collector
from .._description import Description
from ._arguments import describe_arguments, pass_outputs
from ._output import start_log
from ._parameters import Parameters
from ._program import Program, find_block_names
from ._refusals import refuse_keywords
from ._results import MEASUREMENTS


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: None = None,
    compiler: None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    log: int | None = None,
) -> list[Any]:
    """Launches the kernel once, on copies of the arguments, and gives what those then hold."""
    refuse_keywords(lang, platform=platform, texmem_args=texmem_args, compiler=compiler)
    start_log(kernel_name, log)

    # Scripts pass a whole result of tune_kernel(), which also has times and metrics such as "GB/s".
    params = {
        name: value
        for name, value in params.items()
        if name.isidentifier() and name not in MEASUREMENTS
    }
    parameters = Parameters({name: [value] for name, value in params.items()})
    program = Program(
        kernel_name,
        kernel_source,
        problem_size,
        (grid_div_x, grid_div_y, grid_div_z),
        find_block_names(block_size_names, params),
        smem_args,
        compiler_options,
        defines,
    )
    outputs: list[list[Any]] = []

    def keep_outputs(after: list[Any]) -> bool:
        outputs.append(after)
        return False  # so that it is not launched again, to be timed

    description = Description(kernel_name)
    parameters.describe(description)
    program.describe(description, parameters)
    describe_arguments(description, arguments, cmem_args)
    pass_outputs(description, arguments, [True] * len(arguments), keep_outputs)

    collector = Collector(description.family(), device, warm_cache=True)
    if not quiet:
        print(f"Using: {collector.device.name}")
    trial = collector.benchmark()
    if not outputs:
        raise RuntimeError(f"{trial.outcome}: {trial.failure}")
    return outputs[0]
