"""Carrying planned routes into Python, where binaries have no place for them."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from wheelfix.errors import RepairError
from wheelfix.resolve.dll_routes import DllRoutes
from wheelfix.resolve.python import PackagePython
from wheelfix.rules.fault import Fault
from wheelfix.source import patch
from wheelfix.source.dll_block import DllBlock, add_block


def new_sources(
    routes: DllRoutes, python: PackagePython, edited: Mapping[str, bytes]
) -> dict[str, bytes]:
    """By name, each `__init__.py` with its block, on top of what other fixes have `edited`."""
    sources = {}
    for home, block in routes.new_blocks.items():
        name = routes.name_of(home)
        source = add_block(edited.get(name) or python.read(home), block)
        if source is None:
            raise RepairError(f"{name} could not be edited safely")
        sources[name] = source
    return sources


def described(faults: Iterable[Fault], routes: DllRoutes, python: PackagePython) -> list[Fault]:
    """The same faults, with each fix told as the change to Python that it is."""
    told = []
    diffed = set()
    for fault in faults:
        if fault.edit is None:
            told.append(fault)
            continue
        fix, diff = [], ""
        for home, block in routes.blocks_for(fault.finding.file, fault.edit):
            name = routes.name_of(home)
            fix += [f"in {name}, {phrase}" for phrase in _phrases(block)]
            if home not in diffed:
                diffed.add(home)
                diff += _diff(name, python.read(home), routes.new_blocks[home])
        finding = replace(fault.finding, fix=tuple(fix), diff=diff.rstrip("\n"))
        told.append(replace(fault, finding=finding))
    return told


def _phrases(block: DllBlock) -> list[str]:
    phrases = [f"add the DLL folder {folder}" for folder in block.folders]
    phrases += (f"add the DLL folder <prefix>/{folder}" for folder in block.prefix_folders)
    phrases += (f"load {name} first" for name in block.preload)
    return phrases


def _diff(name: str, source: bytes, block: DllBlock) -> str:
    old, new = (patch.decode(each)[0] for each in (source, add_block(source, block) or source))
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=1, lineterm="")
    return "".join(f"{line}\n" for line in lines)
