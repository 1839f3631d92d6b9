"""Loads the library, and carries ownership and exceptions across the border to C."""

import atexit
import ctypes
import logging
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, TypeVar

from . import _abi
from ._abi import decode, encode
from ._errors import BY_STATUS, Error

SONAME = "libkernelselect.so.1"
PathLike = str | os.PathLike[str]
HandleType = TypeVar("HandleType", bound="Handle")


class _Pending(threading.local):
    """An exception cannot unwind through C, so it waits here until the library returns."""

    error: BaseException | None = None
    fatal = False  # measurements cannot be trusted from here on, so none may be recorded


pending = _Pending()


def failure_of(status: int) -> Error:
    return BY_STATUS.get(status, Error)(decode(lib.ks_last_error()))


def _check(status: int, _function: object, _arguments: object) -> Any:
    if status:
        raise failure_of(status)


def _load() -> ctypes.CDLL:
    bundled = Path(__file__).with_name(SONAME)
    usual = str(bundled) if bundled.exists() else SONAME
    library = ctypes.CDLL(os.environ.get("KS_LIBRARY") or usual)
    for name, (result, *parameters) in _abi.PROTOTYPES.items():
        function = getattr(library, name)
        function.argtypes = parameters
        function.restype = ctypes.c_int if result is _abi.Status else result
        if result is _abi.Status:
            function.errcheck = _check
    return library


lib = _load()

# The same functions with no prototypes, which saves half a microsecond a call on the warm path.
# Pass them ctypes values only, and check their status.
bare = ctypes.CDLL(lib._name)


@contextmanager
def calling_back() -> Iterator[None]:
    """Around a call that may reach callbacks: what they raise, or Ctrl-C, is raised after it."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.getsignal(signal.SIGINT) if on_main_thread else None

    def defer(number: int, frame: FrameType | None) -> None:
        assert callable(previous)
        try:
            previous(number, frame)
        except BaseException as error:
            if pending.error is not None:
                raise  # a second Ctrl-C also breaks into a callback that hangs
            pending.error = error

    outer = pending.error, pending.fatal  # a callback may itself call the library
    pending.error, pending.fatal = None, False
    if callable(previous):
        signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        if callable(previous):
            signal.signal(signal.SIGINT, previous)
        error = pending.error
        pending.error, pending.fatal = outer
        if error is not None:
            raise error from error.__cause__


def callback(kind: Any, function: Callable[..., Any], failure: object, fatal: bool = True) -> Any:
    """A C function of type `kind`, which gives `failure` if `function` raises."""

    def guarded(_user: object, *arguments: object) -> object:
        if pending.fatal:
            return failure
        try:
            return function(*arguments)
        except BaseException as error:
            pending.error = pending.error or error
            pending.fatal = fatal
            return failure

    return kind(guarded)


def created(function: Any, *arguments: object) -> ctypes.c_void_p:
    """What `function` gives through its last parameter."""
    out = ctypes.c_void_p()
    function(*arguments, ctypes.byref(out))
    return out


def take_text(text: ctypes.c_void_p) -> str:
    try:
        return decode(ctypes.string_at(text))
    finally:
        lib.ks_text_release(text)


def text_of(function: Any, *arguments: object) -> str:
    return take_text(created(function, *arguments))


def strings(items: Sequence[object]) -> "ctypes.Array[ctypes.c_char_p]":
    if isinstance(items, str | os.PathLike):
        items = [items]
    return (ctypes.c_char_p * len(items))(*map(encode, items))


def paths(items: Sequence[PathLike]) -> "ctypes.Array[ctypes.c_char_p]":
    given = strings(items)
    return type(given)(*map(os.path.expanduser, given))


def pointers(handles: Sequence["Handle"]) -> "ctypes.Array[ctypes.c_void_p]":
    return (ctypes.c_void_p * len(handles))(*(handle._as_parameter_ for handle in handles))


def expect(handle: object, kind: type[HandleType]) -> HandleType:
    """C cannot tell one handle from another, and would crash on the wrong one."""
    if not isinstance(handle, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(handle).__name__}")
    return handle


def address(handle: object, kind: type["Handle"]) -> ctypes.c_void_p | None:
    return None if handle is None else expect(handle, kind)._as_parameter_


class Handle:
    """Owns one reference to an object of the library, and releases it when it is collected."""

    _as_parameter_: ctypes.c_void_p
    _release: Any

    def _create(self, function: Any, *arguments: object) -> None:
        # Registered first, so that nothing is lost if a callback's exception follows the call.
        self._as_parameter_ = ctypes.c_void_p()
        finalizer = weakref.finalize(self, self._release, self._as_parameter_)
        finalizer.atexit = False  # launches may be in flight, and the process frees all anyway
        function(*arguments, ctypes.byref(self._as_parameter_))

    @classmethod
    def _made_by(cls: type[HandleType], function: Any, *arguments: object) -> HandleType:
        handle = cls.__new__(cls)
        handle._create(function, *arguments)
        return handle

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


_LOG_LEVELS = [logging.CRITICAL, logging.WARNING, logging.INFO, logging.DEBUG]


def _forward_log(_user: object, level: int, message: bytes) -> None:
    logging.getLogger("kernelselect").log(_LOG_LEVELS[level], "%s", decode(message))


_log_callback = _abi.ks_log_fn(_forward_log)


def set_log_level(level: int) -> None:
    """Sends the library's messages from `level` up, such as logging.INFO, to the logger
    "kernelselect". At first that is warnings, unless KS_LOG is set."""
    lib.ks_set_log(sum(each >= level for each in _LOG_LEVELS[1:]), _log_callback, None)


if not os.environ.get("KS_LOG"):
    set_log_level(logging.WARNING)
atexit.register(lib.ks_set_log, 0, None, None)  # the library's threads outlive the interpreter
