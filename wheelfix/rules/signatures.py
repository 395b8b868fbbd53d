"""Mach-O signatures that macOS would reject."""

from collections.abc import Iterator
from dataclasses import replace

from wheelfix.binary.model import Edit, Signer
from wheelfix.findings import Code, error
from wheelfix.loader.scene import Scene
from wheelfix.rules.problem import Problem, fixable


def check(scene: Scene) -> Iterator[Problem]:
    for node, binary in scene.binaries():
        if not binary.signature_valid:
            cause = f"Its {binary.arch} code signature does not match the file"
        elif binary.must_be_signed and binary.signer is Signer.NOBODY:
            cause = f"Its {binary.arch} code has no signature"
        else:
            continue
        problem = error(Code.INVALID_SIGNATURE, node.name, f"{cause}, so macOS will not run it.")
        yield fixable(replace(problem, fix=("sign it ad hoc",)), binary, Edit())
