"""Search entries that cannot work on a user's machine, and those that the user asked for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from wheelfix.binary.model import Binary, Edit, Format
from wheelfix.findings import Code, error, finding, listing, warning
from wheelfix.loader import system, tokens
from wheelfix.loader.platform import Loader
from wheelfix.loader.scene import Scene
from wheelfix.loader.tree import Node
from wheelfix.rules.problem import Problem, fixable

_CAUSES = {
    Code.BUILD_PATH: "It searches folders that exist only on the machine that built it.",
    Code.WORKING_DIRECTORY_PATH: (
        "An empty or relative entry can make it load libraries from the working directory."
    ),
}


def check(scene: Scene) -> Iterator[Problem]:
    for node, binary in scene.binaries():
        yield from _harmful(scene, node, binary)
        yield from _repeated(node, binary)


def requested(scene: Scene) -> Iterator[Problem]:
    for node, binary in scene.binaries():
        absent = [text for text in scene.requested(node, binary) if text not in binary.entries]
        if absent:
            message = f"It lacks {listing(absent)}, which --add-rpath asks for."
            problem = error(Code.REQUESTED_PATH, node.name, message)
            yield fixable(problem, binary, Edit(add=tuple(absent)))
    for request in scene.options.add_rpath:
        if scene.native and not any(scene.is_named_by(node, request) for node in scene.native):
            message = f"--add-rpath {request} matches no binary."
            advice = "The glob is matched against a file's name, and against its whole path."
            yield Problem(warning(Code.REQUESTED_PATH, "", message, advice))


def _harmful(scene: Scene, node: Node, binary: Binary) -> Iterator[Problem]:
    doomed: dict[Code, list[str]] = {}
    for text in dict.fromkeys(binary.entries):
        if scene.is_kept(node, binary, text):
            continue
        if (meant := tokens.translated(text, binary.format)) != text:
            message = f"Its entry {text} is spelt for another loader, and means nothing here."
            edit = Edit(remove=(text,), add=() if meant in binary.entries else (meant,))
            yield fixable(warning(Code.FOREIGN_TOKEN, node.name, message), binary, edit)
        elif scene.platform.loader is Loader.MUSL and tokens.voids_musl_path(text):
            message = f"Its entry {text} makes musl ignore its whole search path."
            yield fixable(
                warning(Code.FOREIGN_TOKEN, node.name, message), binary, Edit(remove=(text,))
            )
        elif system.is_build_path(text):
            doomed.setdefault(Code.BUILD_PATH, []).append(text)
        elif _is_relative_to_working_directory(text, binary):
            doomed.setdefault(Code.WORKING_DIRECTORY_PATH, []).append(text)
    for code, texts in doomed.items():
        yield fixable(warning(code, node.name, _CAUSES[code]), binary, Edit(remove=tuple(texts)))


def _is_relative_to_working_directory(text: str, binary: Binary) -> bool:
    is_anchored = text.startswith("/") or tokens.after_origin(text, binary.format) is not None
    if binary.format is Format.MACHO and tokens.depends_on_machine(text, Format.MACHO):
        return False  # @executable_path
    return not is_anchored


def _repeated(node: Node, binary: Binary) -> Iterator[Problem]:
    repeated = [text for text, count in Counter(binary.entries).items() if text and count > 1]
    if not repeated:
        return
    is_fatal = binary.format is Format.MACHO
    message = f"Its search path repeats {listing(repeated)}"
    message += ", which macOS 15.4 and later can refuse to load." if is_fatal else "."
    problem = finding("error" if is_fatal else "warning", Code.DUPLICATE_PATH, node.name, message)
    yield fixable(replace(problem, fix=("remove the repeats",)), binary, Edit())
