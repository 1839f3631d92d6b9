"""What programs may depend on: the ABI, the Python names and the command's options.

usage: surface.py BUILD FOLDER     writes them into a release's folder
"""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
HEADERS = "".join(path.read_text() for path in ROOT.glob("include/kernelselect/*.h"))
OPEN_STRUCTS = re.findall(r"typedef struct (\w+) \{", HEADERS)
ABIDW = ["abidw", "--no-corpus-path", "--no-architecture", "--no-elf-needed", "--no-show-locs"]
ABIDW += ["--exported-interfaces-only"]  # without it, some functions get no type


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def make_opaque(struct):
    name, identity = struct.get("name"), struct.get("id")
    struct.clear()
    struct.attrib = {"name": name, "is-struct": "yes", "is-declaration-only": "yes", "id": identity}


def types_behind(elements, types):
    found, pending = {}, list(elements)
    while pending:
        for part in pending.pop().iter():
            identity = part.get("type-id")
            if identity and identity not in found:
                found[identity] = types[identity]
                pending.append(types[identity])
    return list(found.values())


def abi(library):
    """abidw's description, less the insides of handles, which its own options leave in."""
    corpus = ElementTree.fromstring(output(*ABIDW, library))
    units = corpus.findall("abi-instr")
    for struct in corpus.iter("class-decl"):
        if struct.get("name") not in OPEN_STRUCTS:
            make_opaque(struct)
    types = {each.get("id"): each for unit in units for each in unit if each.get("id")}
    functions = {each.get("name"): each for each in corpus.iterfind("*/*[@elf-symbol-id]")}
    assert len(functions) == len(corpus.findall("*/elf-symbol")), "it lacks debugging information"
    functions = [functions[name] for name in sorted(functions)]

    for unit in units:
        corpus.remove(unit)
    unit = ElementTree.SubElement(corpus, "abi-instr", {"address-size": "64", "path": "public"})
    unit.extend([*types_behind(functions, types), *functions])
    ElementTree.indent(corpus)
    return corpus


def python_names():
    """Each public name, with its parameters if it can be called."""
    import kernelselect as ks  # only once KS_LIBRARY is set

    def parameters(thing):
        if not inspect.isfunction(thing) and not inspect.ismethod(thing):
            return []
        found = inspect.signature(thing).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in found])
        return [part for part in re.split(r", (?![^(]*\))", str(bare)[1:-1]) if part]

    names = {name: parameters(getattr(ks, name)) for name in ks.__all__}
    for name in ks.__all__:
        kind = getattr(ks, name)
        if inspect.isclass(kind) and not issubclass(kind, Exception):
            names[name] = parameters(kind.__init__)
            for member in {*dir(kind), *inspect.get_annotations(kind)}:
                if not member.startswith("_"):
                    names[f"{name}.{member}"] = parameters(getattr(kind, member, None))
    return names


def options(kselect):
    """Each command, with its options."""
    commands = re.findall(r"^  (\S+(?: \S+)?)  ", output(kselect, "--help"), re.MULTILINE)
    helps = {name: output(kselect, *name.split(), "--help") for name in commands}
    return {name: re.findall(r"^  (--\S+)", text, re.MULTILINE) for name, text in helps.items()}


def write_lines(path, mapping):
    lines = (f"{json.dumps(key)}: {json.dumps(mapping[key])}" for key in sorted(mapping))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    build, folder = map(Path, sys.argv[1:])
    os.environ["KS_LIBRARY"] = str(build / "lib/libkernelselect.so.1")
    sys.path.append(str(ROOT / "bindings/python"))
    ElementTree.ElementTree(abi(os.environ["KS_LIBRARY"])).write(folder / "libkernelselect.abi")
    write_lines(folder / "python.json", python_names())
    write_lines(folder / "kselect.json", options(build / "bindings/cli/kselect"))
