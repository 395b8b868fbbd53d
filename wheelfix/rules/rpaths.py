"""Rpaths that cannot work on a user's machine, and those that the user asked for."""

from collections.abc import Iterator
from dataclasses import replace

from wheelfix import paths
from wheelfix.binary.model import Binary, Edit
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.platforms.rpaths import is_build_path
from wheelfix.resolve.resolution import Resolution, matches_file
from wheelfix.resolve.tree import Node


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
            fault = Fault(
                Code.REQUESTED_PATH, Effect.BLOCKS_RUN, node.name, message, subjects=absent
            )
            yield fault.fixed_by(binary, Edit(add=tuple(absent)))

    for request in resolution.options.add_rpath:
        glob, _, rpath = request.partition("=")
        if resolution.native and not any(matches_file(glob, node) for node in resolution.native):
            message = f"--add-rpath {request} matches no binary."
            advice = "The glob is matched against a file's name, and against its whole path."
            yield Fault(Code.REQUESTED_PATH, Effect.LOADS, "", message, advice, subjects=[rpath])


def searched_and_removed(fault: Fault) -> tuple[str, ...]:
    """The rpaths that a repair removes, except for those that this loader cannot use at all."""
    if fault.edit is None or fault.code is Code.FOREIGN_TOKEN:
        return ()
    return fault.edit.remove


def without_removal(fault: Fault, reason: str) -> Fault:
    """The same fault, for a binary that has to keep its rpaths. `reason` is a clause."""
    if fault.edit is None or not searched_and_removed(fault):
        return fault
    edit = replace(fault.edit, remove=())
    if edit == Edit():
        return fault.left_alone(f"It stays, because {reason}.")
    compact = fault.compact_edit and replace(fault.compact_edit, remove=())
    return replace(fault, fix=edit.describe(), edit=edit, compact_edit=compact)


def _harmful(resolution: Resolution, node: Node, binary: Binary) -> Iterator[Fault]:
    loader = resolution.platform.loader

    def removal(code: Code, message: str, rpaths: list[str], add: tuple[str, ...] = ()) -> Fault:
        fault = Fault(code, Effect.LOADS, node.name, message, subjects=rpaths)
        return fault.fixed_by(binary, Edit(remove=tuple(rpaths), add=add))

    def leads_into_site(rpath: str) -> bool:
        # An absolute path can, on a platform that has site-packages in one fixed place.
        return f"{loader.expand(rpath, node.folder)}/".startswith(f"{paths.SITE}/")

    build_paths, relative = [], []
    for rpath in dict.fromkeys(binary.rpaths):
        if resolution.is_kept(node, rpath):
            continue
        meant = resolution.platform.own_spelling(rpath)
        if meant != rpath:
            message = f"Its rpath {rpath} is written for another system, and does not work."
            replacement = () if meant in binary.rpaths else (meant,)
            yield removal(Code.FOREIGN_TOKEN, message, [rpath], add=replacement)
        elif loader.voids_search_path(rpath):
            message = f"Its rpath {rpath} makes {loader.name} ignore its whole search path."
            yield removal(Code.FOREIGN_TOKEN, message, [rpath])
        elif is_build_path(rpath) and not leads_into_site(rpath):
            build_paths.append(rpath)
        elif loader.depends_on_working_directory(rpath):
            relative.append(rpath)
    if build_paths:
        folders = listing(build_paths, most=3)
        message = f"It searches {folders}, which only the machine that built it has."
        yield removal(Code.BUILD_PATH, message, build_paths)
    if relative:
        message = "An rpath is relative to the working directory."
        yield removal(Code.WORKING_DIRECTORY_PATH, message, relative)
