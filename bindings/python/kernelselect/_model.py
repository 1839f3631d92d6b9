"""Devices, families, problems, configurations, spaces and workloads."""

import ctypes
import functools
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from ._abi import decode, encode, encode_path, ks_value
from ._enums import dtype_name
from ._errors import IllegalError, NotFoundError
from ._library import Handle, PathLike, address, calling_back, expect, lib, text_of

Value = int | float | bool | str
# For each of a kernel's arguments: its name, dtype and kind, and its axes from the slowest on.
Signature = Sequence[tuple[str, str | None, str, tuple[int, ...]]]
INTEGER, REAL, BOOLEAN, STRING = range(4)


def from_c_value(value: ks_value) -> Value:
    if value.type == STRING:
        return decode(value.string)
    if value.type == REAL:
        return float(value.real)
    return bool(value.integer) if value.type == BOOLEAN else int(value.integer)


def to_c_value(given: object) -> ks_value:
    value = given.item() if hasattr(given, "item") else given  # one of NumPy's scalars
    if isinstance(value, str):
        return ks_value(type=STRING, string=encode(value))
    if isinstance(value, float):
        return ks_value(type=REAL, real=value)
    if isinstance(value, int) and value.bit_length() < 64:
        return ks_value(type=BOOLEAN if isinstance(value, bool) else INTEGER, integer=value)
    raise TypeError(f"a parameter's value is a 64-bit number, a bool or a str, not {given!r}")


def settings(values: Mapping[str, object]) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def _config_text(family: "Family", values: Mapping[str, object]) -> str:
    """A declared string is quoted, so that "1" is not read as 1, and " a" keeps its space."""
    spelled = dict(values)
    for name, value in values.items():
        if isinstance(value, str) and (name, value) in family._strings:
            spelled[name] = '"{}"'.format(value.replace('"', '""'))
    return settings(spelled)


def _problem_fields(fields: Mapping[str, object]) -> str:
    spelled = dict(fields)
    for name, value in fields.items():
        if name == "dtype" or not isinstance(value, str | Real):
            spelled[name] = dtype_name(value)
        elif isinstance(value, bool):
            spelled[name] = "yes" if value else "no"
    return settings(spelled)


class Device(Handle):
    """A GPU: Device() is the current one, Device(1) the second, and Device("H100") a stand-in.
    PyTorch's "cuda" and "cuda:1" mean the same as the first two.

    The fields of ks_device_info, such as `name`, `capability` and `sm_count`, are attributes.
    """

    _release = lib.ks_device_release

    def __init__(self, which: int | str | None = None) -> None:
        if in_pytorch := re.fullmatch(r"cuda(?::(\d+))?", str(which)):
            which = int(in_pytorch[1]) if in_pytorch[1] else None
        if isinstance(which, str):
            self._create(lib.ks_device_from_name, encode(which))
        else:
            self._create(lib.ks_device_open, -1 if which is None else which)
        self._read_info(self._as_parameter_)

    @classmethod
    def host(cls) -> "Device":
        """This machine's processor, for families that are host functions."""
        device = cls._made_by(lib.ks_device_host)
        device._read_info(device._as_parameter_)
        return device

    def allow_cublaslt(self) -> "Device":
        """A copy on which cuBLASLt's algorithms are among a GEMM's legal configurations."""
        device = self._made_by(lib.ks_device_allow_cublaslt, self)
        device._read_info(device._as_parameter_)
        return device

    @classmethod
    def _borrowed(cls, pointer: int, owner: Handle) -> "Device":
        device = cls.__new__(cls)
        device._as_parameter_, device._owner = ctypes.c_void_p(pointer), owner
        device._read_info(pointer)
        return device

    def _read_info(self, pointer: object) -> None:
        self._owner: Handle
        info = lib.ks_device_get_info(pointer).contents
        self.name = decode(info.name)
        self.ordinal: int = info.ordinal
        self.capability: int = info.capability
        self.sm_count: int = info.sm_count
        self.threads_per_sm: int = info.threads_per_sm
        self.clock_mhz: int = info.clock_mhz
        self.driver_version: int = info.driver_version
        self.shared_bytes_per_block: int = info.shared_bytes_per_block
        self.shared_bytes_per_sm: int = info.shared_bytes_per_sm
        self.l2_bytes: int = info.l2_bytes
        self.memory_bytes_per_second: float = info.memory_bytes_per_second
        self.allows_cublaslt: bool = info.allows_cublaslt

    def __repr__(self) -> str:
        return f"<Device {self.name}>"


DeviceLike = Device | int | str | None


def as_device(device: DeviceLike) -> Device:
    return device if isinstance(device, Device) else Device(device)


class Family(Handle):
    """A tunable kernel: a built-in one, such as "gemm", or yours from Description.family()."""

    _release = lib.ks_family_release

    # What only Python knows about a described family.
    _owner: object = None  # keeps its callbacks, or the collector that it came from, alive
    _has_callbacks = False
    _is_host_function = False
    _is_from_file = False
    _signature: Signature = ()

    def __init__(self, name: str) -> None:
        self._create(lib.ks_family_builtin, encode(name))

    @classmethod
    def _borrowed(cls, pointer: int, owner: object) -> "Family":
        family = cls.__new__(cls)
        family._as_parameter_, family._owner = ctypes.c_void_p(pointer), owner
        return family

    @property
    def name(self) -> str:
        return decode(lib.ks_family_name(self))

    @property
    def parameters(self) -> dict[str, list[Value]]:
        return {
            decode(each.name): [from_c_value(value) for value in each.values[: each.value_count]]
            for each in self._parameters()
        }

    @functools.cached_property
    def _strings(self) -> set[tuple[str, Value]]:
        """The values that are strings, each with its parameter's name."""
        declared = self.parameters.items()
        return {(name, each) for name, values in declared for each in values if type(each) is str}

    def _parameters(self) -> Iterator[Any]:
        for index in range(lib.ks_family_parameter_count(self)):
            yield lib.ks_family_parameter(self, index).contents

    def problem(self, given: "ProblemLike" = None, /, **fields: object) -> "Problem":
        """From "m=64,n=64,k=64", (64, 64, 64), a mapping, keywords, or a mixture."""
        if isinstance(given, Problem):
            if not fields and given.family._as_parameter_.value == self._as_parameter_.value:
                return given
            given = str(given)
        if isinstance(given, Mapping):
            text = _problem_fields(given)
        elif isinstance(given, Iterable) and not isinstance(given, str):
            text = "x".join(map(str, given))
        else:
            text = "" if given is None else str(given)
        return Problem(self, f"{text},{_problem_fields(fields)}")

    def __repr__(self) -> str:
        return f"<Family {self.name}>"


def as_family(family: Family | str) -> Family:
    return Family(family) if isinstance(family, str) else expect(family, Family)


class Problem(Handle):
    """What a family is asked to compute. problem["m"] is a size, problem["dtype"] a trait."""

    _release = lib.ks_problem_release

    def __init__(self, family: Family | str, text: str = "") -> None:
        self.family = as_family(family)
        self._create(lib.ks_problem_parse, self.family, encode(text))

    @classmethod
    def _copied(cls, pointer: int, family: Family) -> "Problem":
        problem = cls._made_by(lib.ks_problem_copy, pointer)
        problem.family = family
        return problem

    def __getitem__(self, name: str) -> Any:
        if (size := lib.ks_problem_size(self, encode(name))) >= 0:
            return size
        if (trait := lib.ks_problem_trait(self, encode(name))) is not None:
            return decode(trait)
        raise KeyError(name)

    def default(self, device: DeviceLike = None) -> "Config":
        """What the family would run with no tuning and no model."""
        with calling_back():
            config = Config._made_by(lib.ks_config_default, as_device(device), self)
        config.family = self.family
        return config

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __str__(self) -> str:
        return text_of(lib.ks_problem_text, self)

    def __repr__(self) -> str:
        return f"Problem({self.family.name!r}, {str(self)!r})"


ProblemLike = Problem | str | int | Sequence[int] | Mapping[str, object] | None


class Config(Handle, Mapping[str, Any]):
    """A value for each parameter, as a mapping. Those left out have their value in `base`."""

    _release = lib.ks_config_release

    def __init__(
        self, family: Family | str, values: "ConfigLike", base: "Config | None" = None
    ) -> None:
        self.family = as_family(family)
        text = values if isinstance(values, str) else _config_text(self.family, values)
        self._create(lib.ks_config_parse, self.family, encode(text), address(base, Config))

    @classmethod
    def _copied(cls, pointer: int, family: Family) -> "Config":
        config = cls._made_by(lib.ks_config_copy, pointer)
        config.family = family
        return config

    @property
    def id(self) -> int:
        """Depends on names and values alone."""
        return int(lib.ks_config_id(self))

    def why_illegal(self, problem: ProblemLike, device: DeviceLike = None) -> str | None:
        """None if it can serve the problem there."""
        with calling_back():
            try:
                lib.ks_config_check(self, as_device(device), self.family.problem(problem))
            except IllegalError as reason:
                return str(reason)
        return None

    def __getitem__(self, name: str) -> Any:
        value = lib.ks_config_value(self, encode(name))
        if not value:
            raise KeyError(name)
        return from_c_value(value.contents)

    def __iter__(self) -> Iterator[str]:
        return (decode(each.name) for each in self.family._parameters())

    def __len__(self) -> int:
        return int(lib.ks_family_parameter_count(self.family))

    def __hash__(self) -> int:
        return self.id

    def __str__(self) -> str:
        return text_of(lib.ks_config_text, self)

    def __repr__(self) -> str:
        return f"Config({self.family.name!r}, {dict(self)!r})"


ConfigLike = str | Mapping[str, Any]


def as_config(config: ConfigLike | None, problem: Problem, device: Device) -> Config:
    """Parameters that `config` leaves out have their default."""
    return Config(problem.family, config or "", problem.default(device))


class Space(Handle):
    """The legal configurations for a problem on a device: a sequence, in a fixed order."""

    _release = lib.ks_space_release

    def __init__(self, problem: Problem, device: DeviceLike = None) -> None:
        self.family = expect(problem, Problem).family
        with calling_back():
            self._create(lib.ks_space_create, as_device(device), problem)

    def __len__(self) -> int:
        return int(lib.ks_space_count(self))

    def __getitem__(self, index: int) -> Config:
        config = Config._made_by(lib.ks_space_config, self, range(len(self))[operator.index(index)])
        config.family = self.family
        return config

    def __iter__(self) -> Iterator[Config]:
        return (self[index] for index in range(len(self)))

    def index(self, config: ConfigLike) -> int:
        """Raises NotFoundError if the configuration is not legal here."""
        index = ctypes.c_size_t()
        lib.ks_space_find(self, Config(self.family, config), ctypes.byref(index))
        return index.value

    def __contains__(self, config: ConfigLike) -> bool:
        try:
            return self.index(config) >= 0
        except (NotFoundError, ValueError):
            return False


class Workload(Handle):
    """The `problems` of a CSV file, with their `weights` and `classes`."""

    _release = lib.ks_workload_release

    def __init__(self, family: Family | str, path: PathLike) -> None:
        self.family = as_family(family)
        self._create(lib.ks_workload_load, self.family, encode_path(path))
        indexes = range(lib.ks_workload_count(self))
        problems, weights = lib.ks_workload_problems(self), lib.ks_workload_weights(self)
        self.problems = [Problem._copied(problems[index], self.family) for index in indexes]
        self.weights: list[float] = [weights[index] for index in indexes]
        self.classes = [decode(lib.ks_workload_class(self, index)) for index in indexes]
