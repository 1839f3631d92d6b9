"""The promises of the ABI, and that the ctypes declarations say what the headers say."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest

from kernelselect import _abi, _enums, _errors
from kernelselect._library import lib

INCLUDE = Path(__file__).resolve().parents[2] / "include"
HEADERS = sorted(INCLUDE.glob("kernelselect/*.h"))
CODE = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, HEADERS)), flags=re.DOTALL)
FUNCTIONS = {
    name: [result, *(re.sub(r"\w+$", "", each) for each in parameters.split(",") if each != "void")]
    for result, name, parameters in re.findall(r"^KS_API (.*?)(ks_\w+)\(([^)]*)\);", CODE, re.M)
}
STRUCTS = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", CODE, re.DOTALL))
ENUMS = dict(re.findall(r"typedef enum (\w+) \{(.*?)\}", CODE, re.DOTALL))
LIBRARY = Path(os.environ["KS_BUILD_DIR"], "lib/libkernelselect.so.1")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", f"-I{INCLUDE}"]
LANGUAGES = [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]]


def output(*command, source=None):
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_exactly_the_declared_functions_are_exported():
    symbols = output("nm", "--dynamic", "--defined-only", "--format=posix", LIBRARY)
    exported = {line.split()[0] for line in symbols.splitlines()}
    first = (INCLUDE.parent / "tests/compat/1.0/libkernelselect.abi").read_text()
    nodes = {name: "1.0" if f'name="{name}"' in first else "1.1" for name in FUNCTIONS}
    functions = {name for name in exported if not name.startswith("KERNELSELECT_")}
    assert functions == {f"{name}@@KERNELSELECT_{node}" for name, node in nodes.items()}


def test_each_function_has_a_comment_and_later_ones_name_their_release():
    text = "".join(map(Path.read_text, HEADERS))
    found = re.findall(r"^/\*((?:(?!\*/)[\s\S])*)\*/\nKS_API .*?(ks_\w+)\(", text, re.M)
    comments = {name: " ".join(comment.replace("*", "").split()) for comment, name in found}
    assert set(comments) == set(FUNCTIONS)
    later = re.findall(r"(ks_\w+);", (INCLUDE.parent / "lib/kernelselect.map").read_text())
    assert later
    assert [name for name in later if "Since 1.1" not in comments[name]] == []


def test_the_headers_have_the_librarys_version():
    major, minor = re.findall(r"#define KS_VERSION_M\w+ (\d+)", CODE)
    assert lib.ks_version().decode().startswith(f"{major}.{minor}.")


def test_the_static_library_keeps_to_its_prefixes():
    archive = LIBRARY.with_name("libkernelselect.a")
    symbols = output("nm", "--extern-only", "--defined-only", "--format=just-symbols", archive)
    assert "ks_gemm" in symbols
    assert [name for name in symbols.split() if not re.match(r"ksi?_|.*:$", name)] == []


def test_it_links_only_what_it_says():
    dynamic = output("readelf", "--dynamic", LIBRARY)
    needed = set(re.findall(r"\(NEEDED\).*\[(?:lib)?(.*?)\.so", dynamic))
    extra = needed - {"c", "m", "dl", "pthread", "jansson", "z"}
    assert {name for name in extra if not name.startswith("ld-linux")} == set()
    assert "Library soname: [libkernelselect.so.1]" in dynamic


def test_it_never_exits_or_takes_signals():
    symbols = output("nm", "--dynamic", "--undefined-only", "--format=just-symbols", LIBRARY)
    used = {name.split("@")[0] for name in symbols.split()}
    assert "malloc" in used
    banned = {"abort", "exit", "__assert_fail", "signal", "sigaction", "setlocale", "setenv"}
    assert used & (banned | {"printf", "puts", "stdout"}) == set()


@pytest.mark.parametrize("compiler", LANGUAGES, ids=lambda words: words[2])
def test_each_header_stands_alone_and_needs_no_cuda(compiler):
    for header in HEADERS:
        source = f"#include <kernelselect/{header.name}>\n"
        output(*compiler, *STRICT, "-fsyntax-only", "-", source=source)
    included = set(re.findall(r"#include <(.*)>", CODE))
    assert included == {"stdbool.h", "stddef.h", "stdint.h"}
    umbrella = (INCLUDE / "kernelselect/kernelselect.h").read_text()
    assert len(re.findall(r'#include "', umbrella)) == len(HEADERS) - 1


@pytest.mark.parametrize("compiler", LANGUAGES, ids=lambda words: words[2])
def test_init_macros_set_the_size_without_a_warning(compiler, tmp_path):
    sized = [name for name, body in STRUCTS.items() if "struct_size" in body]
    checks = [
        f"{{ {name} it = {{{name.upper()}_INIT}}; wrong += it.struct_size != sizeof it; }}"
        for name in sized
    ]
    checks.append("{ ks_gemm_args it = {KS_GEMM_ARGS_INIT}; wrong += it.alpha != 1 || it.m; }")
    checks.append("{ ks_gemm_args it = {KS_GEMM_ARGS_SCALED(0)}; wrong += it.alpha != 0; }")
    source = f"""#include <kernelselect/kernelselect.h>
        int main(void) {{ int wrong = 0; {" ".join(checks)} return wrong; }}"""
    output(*compiler, *STRICT, "-", "-o", tmp_path / "program", source=source)
    output(tmp_path / "program")


def field_names(body):
    return re.findall(r"(\w+)(?:\[\d+\])?[,;]", re.sub(r"\)\(.*?\)", "", body))


def kind_of(c_type):
    """As much of a type as the calling convention cares about."""
    c_type = c_type.strip()
    if c_type == "const char *":
        return ctypes.c_char_p
    if "*" in c_type or c_type == "ks_stream":
        return ctypes.c_void_p
    if c_type in ENUMS:
        return ctypes.c_int
    return None if c_type == "void" else getattr(ctypes, "c_" + re.sub(r"(\d)_t", r"\1", c_type))


def plain(kind):
    if kind is _abi.Status:
        return ctypes.c_int
    is_pointer = kind and issubclass(kind, ctypes._Pointer | ctypes._CFuncPtr)
    return ctypes.c_void_p if is_pointer else kind


def test_every_ctypes_structure_matches_its_c_layout(tmp_path):
    lines, expected = [], []
    for name, body in STRUCTS.items():
        structure = getattr(_abi, name)
        lines.append(f'printf("{name} %zu\\n", sizeof({name}));')
        expected.append(f"{name} {ctypes.sizeof(structure)}")
        kinds = {"struct_size": ctypes.c_size_t} if "struct_size" in body else {}
        kinds |= dict(structure._fields_)
        assert list(kinds) == field_names(body)
        for field, kind in kinds.items():
            member = f"(({name} *)0)->{field}"
            is_real = f"_Generic({member}, float: 1, double: 1, default: 0)"
            values = f"offsetof({name}, {field}), sizeof {member}, {is_real}"
            lines.append(f'printf("{field} %zu %zu %d\\n", {values});')
            place = getattr(structure, field)
            real = kind in (ctypes.c_float, ctypes.c_double)
            expected.append(f"{field} {place.offset} {place.size} {real:d}")
    source = f"""#include <stdio.h>
        #include <kernelselect/kernelselect.h>
        int main(void) {{ {" ".join(lines)} }}"""
    output("cc", "-xc", f"-I{INCLUDE}", "-", "-o", tmp_path / "layout", source=source)
    assert output(tmp_path / "layout").splitlines() == expected


def test_every_ctypes_prototype_matches_its_declaration():
    ours = {name: list(map(plain, kinds)) for name, kinds in _abi.PROTOTYPES.items()}
    assert ours == {name: list(map(kind_of, types)) for name, types in FUNCTIONS.items()}
    checked = {name for name, kinds in _abi.PROTOTYPES.items() if kinds[0] is _abi.Status}
    assert checked == {name for name, types in FUNCTIONS.items() if types[0] == "ks_status "}


@pytest.mark.parametrize(
    ("enum", "names"),
    [
        ("ks_dtype", _enums.DTYPES),
        ("ks_activation", _enums.ACTIVATIONS),
        ("ks_argument_kind", _enums.ARGUMENT_KINDS),
        ("ks_miss", _enums.MISSES),
        ("ks_outcome", _enums.OUTCOMES),
        ("ks_bottleneck", _enums.BOTTLENECKS),
        ("ks_format", _enums.FORMATS),
    ],
)
def test_python_numbers_each_enum_as_c_does(enum, names):
    constants = re.findall(r"(\w+) = (\d+)", ENUMS[enum])
    assert len(constants) == len(names)
    for constant, value in constants:
        assert names[int(value)].upper().replace("-", "_") in constant


def test_every_status_has_its_exception():
    statuses = [int(value) for value in re.findall(r"KS_ERROR_\w+ = (\d+)", CODE)]
    assert sorted(_errors.BY_STATUS) == statuses
    for status, kind in _errors.BY_STATUS.items():
        name = lib.ks_status_name(status).decode().replace("_", "").replace("io", "file")
        assert name in kind.__name__.lower()
