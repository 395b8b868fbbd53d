"""Rpaths that cannot work on a user's machine, and those that the user asked for."""

from collections.abc import Iterator

from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.platforms import places
from wheelfix.resolve.resolution import Resolution, matches_file
from wheelfix.resolve.tree import Node
from wheelfix.rules.fault import Fault, fixable

_CAUSES = {
    Code.BUILD_PATH: "It searches folders that exist only on the machine that built it.",
    Code.WORKING_DIRECTORY_PATH: (
        "An empty or relative rpath can make it load libraries from the working directory."
    ),
}


def check(resolution: Resolution) -> Iterator[Fault]:
    """Rpaths to translate or to remove."""
    for node, binary in resolution.binaries():
        yield from _harmful(resolution, node, binary)


def requested(resolution: Resolution) -> Iterator[Fault]:
    """The rpaths that `--add-rpath` names and a binary lacks, and the globs that match nothing."""
    for node, binary in resolution.binaries():
        wanted = resolution.requested_rpaths(node)
        absent = [each for each in wanted if not resolution.has_rpath(node, binary, each)]
        if absent:
            message = f"It lacks {listing(absent)}, which --add-rpath asks for."
            finding = Code.REQUESTED_PATH.finding("error", node.name, message, subjects=absent)
            yield fixable(finding, binary, Edit(add=tuple(absent)))

    for request in resolution.options.add_rpath:
        glob, _, rpath = request.partition("=")
        if resolution.native and not any(matches_file(glob, node) for node in resolution.native):
            message = f"--add-rpath {request} matches no binary."
            advice = "The glob is matched against a file's name, and against its whole path."
            yield Fault(
                Code.REQUESTED_PATH.finding("warning", "", message, advice, subjects=[rpath])
            )


def _harmful(resolution: Resolution, node: Node, binary: Binary) -> Iterator[Fault]:
    loader = resolution.platform.loader

    def removal(code: Code, message: str, rpaths: list[str], add: tuple[str, ...] = ()) -> Fault:
        finding = code.finding("warning", node.name, message, subjects=rpaths)
        return fixable(finding, binary, Edit(remove=tuple(rpaths), add=add))

    useless: dict[Code, list[str]] = {}
    for rpath in dict.fromkeys(binary.rpaths):
        if resolution.is_kept(node, rpath):
            continue
        meant = resolution.platform.own_spelling(rpath)
        if meant != rpath:
            message = f"Its rpath {rpath} is spelt for another loader, and means nothing here."
            replacement = () if meant in binary.rpaths else (meant,)
            yield removal(Code.FOREIGN_TOKEN, message, [rpath], add=replacement)
        elif loader.voids_search_path(rpath):
            message = f"Its rpath {rpath} makes {loader.name} ignore its whole search path."
            yield removal(Code.FOREIGN_TOKEN, message, [rpath])
        elif places.is_build_path(rpath):
            useless.setdefault(Code.BUILD_PATH, []).append(rpath)
        elif loader.depends_on_working_directory(rpath):
            useless.setdefault(Code.WORKING_DIRECTORY_PATH, []).append(rpath)
    for code, rpaths in useless.items():
        yield removal(code, _CAUSES[code], rpaths)
