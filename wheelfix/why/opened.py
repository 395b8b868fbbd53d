"""A library that a package opens by name while it runs, and that this machine lacks."""

import re
from collections.abc import Iterator, Sequence

from wheelfix import paths
from wheelfix.actions import Action, SetVariable, all_system_packages
from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.source.python import find_library_arguments
from wheelfix.why.causes import Cause, Evidence, Match

_STEM = re.compile(r"\w[\w.+-]+")
_DECORATION = re.compile(r"^lib|\.so(\.\d+)*$|(\.\d+)?\.dylib$|(-\d+)?(\.dll)?$")
_QUOTED_SONAME = re.compile(rb"""["'](lib[\w.+-]+\.so(?:\.\d+)+)["']""")
_CALLED_A_LIBRARY = re.compile(r"\b(\w{3,40}) (?:shared|C) library")
_REFUSED_BY_CFFI = re.compile(r"cannot load library '([^'/]+)'")


def library_in_the_message(evidence: Evidence) -> Cause | None:
    """Find that the error names such a library, as the loader does or in a package's own words."""
    if evidence.is_settled:
        return None
    clues = evidence.clues
    names = [*clues.libraries, *_REFUSED_BY_CFFI.findall(clues.text)]
    for project, file in _sources(evidence):
        source = evidence.environment.read(project, file)
        stems = [stem for stem in map(_stem_of, names) if _quotes(source, stem)]
        if b"find_library" in source:
            searched = find_library_arguments(paths.join(paths.SITE, file), source)
            # The call may build its argument from parts.
            mentioned = _CALLED_A_LIBRARY.findall(clues.text)
            searched += (stem for stem in mentioned if _quotes(source, stem))
            stems += (stem for stem in searched if _is_word_in(clues.text.lower(), stem.lower()))
        if fault := _fault_of(file, source, stems, names, evidence):
            return Cause.of(project, fault)
    return None


def library_in_the_trace(evidence: Evidence) -> Cause | None:
    """Infer that the loader's last search, which failed, is what a package then stumbled over."""
    if evidence.causes or not evidence.not_found:
        return None
    stem = _stem_of(evidence.not_found[-1])
    for project, file in _sources(evidence):
        source = evidence.environment.read(project, file)
        if _quotes(source, stem):
            fault = _fault_of(file, source, [stem], evidence.not_found, evidence)
            return Cause.of(project, fault, Match.INFERRED) if fault else None
    return None


def _sources(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yield each project and source file that may have opened a library, the likeliest first."""
    clues, environment = evidence.clues, evidence.environment
    if not evidence.not_found and not re.search("(?i)lib|shared object", clues.text):
        return
    frames = [frame for frame in clues.traceback.frames if frame.project]
    yield from dict.fromkeys((frame.project, frame.file) for frame in frames[:6])
    for project in dict.fromkeys(frame.project for frame in frames[:3]):
        for file in sorted(environment.sources_with(project, "ctypes")):
            yield project, file
    for project in environment.distributions if not frames and clues.phrases else ():
        for file in environment.sources_with(project, clues.phrases[0]):
            yield project, file


def _stem_of(name: str) -> str:
    """Return `cairo` for `libcairo.so.2`, `libcairo.2.dylib` or `libcairo-2.dll`."""
    return _DECORATION.sub("", name)


def _quotes(source: bytes, stem: str) -> bool:
    """Say whether a source file has a string that names a library, in any system's spelling."""
    name = re.escape(stem.encode(errors="replace"))
    return bool(re.search(rb"""["'](lib)?%s([.-][\w.%%{}-]*)?["']""" % name, source))


def _is_word_in(error: str, stem: str) -> bool:
    """Say whether an error speaks of a library, and not only of a package of that name."""
    if re.search(rf"\blib{re.escape(stem)}\b", error):
        return True
    lines = [line for line in error.splitlines() if "librar" in line]
    return any(re.search(rf"\b{re.escape(stem)}\b", line) for line in lines)


def _fault_of(
    file: str, source: bytes, stems: Sequence[str], names: Sequence[str], evidence: Evidence
) -> Fault | None:
    """Return the fault of a file that opens one of some libraries, if the machine has none."""
    stems = list(filter(_STEM.fullmatch, dict.fromkeys(stems)))
    host = evidence.host
    if not stems or host is None:
        return None
    quoted = [name.decode() for name in dict.fromkeys(_QUOTED_SONAME.findall(source))]
    sonames = [name for name in dict.fromkeys(names) if ".so." in name and _stem_of(name) in stems]
    sonames = sonames or [name for name in quoted if _stem_of(name) in stems]
    shipped = {_stem_of(paths.basename(each.name)) for each in evidence.environment.libraries}
    is_here = any(map(host.finds, sonames)) or not shipped.isdisjoint(stems)
    if is_here or (not sonames and any(map(host.find_library, stems))):
        return None

    action: Action | None = host.system_install(sonames) if sonames else None
    action = action or next(filter(None, map(host.for_find_library, stems)), None)
    name = sonames[0] if len(sonames) == 1 else f"the library {stems[0]}"
    message = f"It opens {name} while it runs, and this machine has none."
    advice = "Install it from the system's packages."
    if isinstance(action, SetVariable):
        message = f"It opens {name} while it runs, and the folder that has it is not searched."
        advice = f"Add that folder to {action.name}."
    # Each of these would be the next error.
    later = [each for each in quoted if _stem_of(each) not in stems and not host.finds(each)]
    if action and (more := host.system_install(later)):
        message += f" Nor does it have {listing(later, most=3)}, which that file names too."
        action = all_system_packages([action, more])
    subjects = sonames if len(sonames) == 1 else stems
    actions = (action,) if action else ()
    return Fault(
        Code.MISSING_LIBRARY,
        Effect.FAILS,
        file,
        message,
        advice,
        subjects=subjects,
        actions=actions,
    )
