"""What an ELF file adds to the shared model."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import ClassVar

from wheelfix.binary.elf.file import Requirement
from wheelfix.binary.model import Binary, Dependency, Edit


class Stack(Enum):
    """The stack that a library asks for."""

    PLAIN = "not executable"
    NEEDLESSLY_EXECUTABLE = "executable, with no sign that code is put there"
    EXECUTABLE = "executable, and perhaps rightly"


@dataclass(frozen=True, slots=True, kw_only=True)
class ElfBinary(Binary):
    """An ELF executable or shared object."""

    format: ClassVar[str] = "ELF"

    has_runpath: bool  # its rpaths are in DT_RUNPATH, not in DT_RPATH
    is_for_android: bool  # it has the note that the NDK links into every file
    required_versions: frozenset[Requirement]
    stack: Stack
    static_tls_size: int
    largest_page: int = field(compare=False)  # that it can be mapped with; an edit may raise it
    filtees: frozenset[str]  # the dependencies that come from DT_FILTER
    ignores_default_folders: bool  # linked with -z nodefaultlib
    refuses_dlopen: bool  # linked with -z nodlopen
    harm_of_editing: str  # why patchelf would damage it, if it would

    def requires_versions_of(self, dependency: Dependency) -> bool:
        """Whether its symbol versions refer to the dependency, which they do by name."""
        return any(each.library == dependency.name for each in self.required_versions)

    def edited(self, edit: Edit) -> "ElfBinary":
        new_names = dict(edit.rename)
        # patchelf puts new dependencies first, in this order.
        dependencies = [Dependency(name) for name in sorted(set(edit.link))]
        for dependency in self.dependencies:
            name = new_names.get(dependency.name, dependency.name)
            if name not in edit.drop:
                dependencies.append(dependency._replace(name=name))
        required_versions = set()
        for each in self.required_versions:
            required_versions.add(each._replace(library=new_names.get(each.library, each.library)))
        rpaths = edit.new_rpaths(self.rpaths)
        # The tag goes with the last rpath, unless an empty DT_RUNPATH is wanted.
        loses_tag = bool(self.rpaths) and not rpaths and not edit.stay_isolated
        # Android ignores DT_RPATH.
        has_runpath = self.has_runpath or (self.is_for_android and bool(rpaths))
        return replace(
            self,
            dependencies=tuple(dependencies),
            rpaths=rpaths,
            has_runpath=has_runpath and not loses_tag,
            required_versions=frozenset(required_versions),
            stack=Stack.PLAIN if edit.protect_stack else self.stack,
        )

    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        if self.harm_of_editing:
            return f"It was left alone: {self.harm_of_editing}."
        return ""
