"""A wheel that is tagged for every system, and has an extension module for only one."""

from collections import defaultdict
from collections.abc import Iterator

from wheelfix import paths
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.package.base import File
from wheelfix.package.contents import Contents


def check(contents: Contents) -> Iterator[Fault]:
    """Yield a fault for each such module that the package cannot do without.

    Some pure wheels have a module for speed beside its source, or builds for several systems.
    """
    if contents.metadata.platform_tags != {"any"}:
        return
    builds: defaultdict[str, list[File]] = defaultdict(list)
    for name, binaries in contents.binaries.items():
        if binaries[0].is_module:
            builds[paths.basename(name).partition(".")[0]].append(contents.by_name[name])

    tags = listing(sorted(map(str, contents.metadata.tags)))
    for stem, files in builds.items():
        systems = {contents.binaries[file.name][0].format for file in files}
        for file in files if len(systems) == 1 else ():
            has_source = f"{paths.folder_of(file.path)}/{stem}.py" in contents.python.files.paths
            if has_source or not _is_required(contents, file):
                continue
            built = listing([f"{each.arch} {each.format}" for each in contents.binaries[file.name]])
            message = (
                f"It is an extension module for one kind of machine ({built}), but the tag {tags} "
                "lets every system and Python install the wheel."
            )
            advice = "Give the wheel the tag of the Python and the platform that it was built for."
            yield Fault(Code.NOT_PURE, Effect.FAILS, file.name, message, advice)


def _is_required(contents: Contents, file: File) -> bool:
    """Say whether importing the package is sure to import the module, and to catch no error."""
    python = contents.python
    if paths.folder_of(file.path) == paths.SITE and not python.files.code:
        return True  # the package has nothing else
    for name in python.files.public_imports(contents.metadata.name):
        for fact in python.startup(python.files.file_of(name) or "", only_certain=True):
            is_caught = fact.handler is not None and not fact.handler.is_checked_later
            if fact.always and not is_caught and python.loads(fact, file.path):
                return True
    return False
