"""What an ELF file adds to the shared model."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import ClassVar

from wheelfix.binary.elf.versions import Requirement
from wheelfix.binary.model import Binary, Edit, Need


class Stack(Enum):
    """The stack that a library asks for."""

    PLAIN = "not executable"
    NEEDLESSLY_EXECUTABLE = "executable, though no code is put there"
    EXECUTABLE = "executable, and perhaps rightly"


@dataclass(frozen=True, slots=True, kw_only=True)
class ElfBinary(Binary):
    """An ELF executable or shared object."""

    format: ClassVar[str] = "ELF"

    has_runpath: bool  # its rpaths are in DT_RUNPATH, not in DT_RPATH
    required_versions: frozenset[Requirement]
    stack: Stack
    static_tls_size: int
    largest_page: int = field(compare=False)  # that it can be mapped with; an edit may raise it
    filtees: frozenset[str]  # the needs that come from DT_FILTER
    ignores_default_folders: bool  # linked with -z nodefaultlib
    refuses_dlopen: bool  # linked with -z nodlopen
    fragility: str  # why patchelf would harm it

    def requires_versions_of(self, need: Need) -> bool:
        """Whether its symbol versions refer to the need, which they do by name."""
        return any(each.library == need.name for each in self.required_versions)

    def edited(self, edit: Edit) -> "ElfBinary":
        new_names = dict(edit.rename)
        needs = list(map(Need, sorted(set(edit.link))))  # patchelf puts them first, in this order
        for need in self.needs:
            name = new_names.get(need.name, need.name)
            if name not in edit.drop:
                needs.append(need._replace(name=name))
        required_versions = set()
        for each in self.required_versions:
            required_versions.add(each._replace(library=new_names.get(each.library, each.library)))
        rpaths = edit.new_rpaths(self.rpaths)
        # The tag goes with the last rpath, unless an empty DT_RUNPATH is wanted.
        loses_tag = bool(self.rpaths) and not rpaths and not edit.stay_isolated
        return replace(
            self,
            needs=tuple(needs),
            rpaths=rpaths,
            has_runpath=self.has_runpath and not loses_tag,
            required_versions=frozenset(required_versions),
            stack=Stack.PLAIN if edit.protect_stack else self.stack,
        )

    def why_not_editable(self, *, may_replace_signature: bool) -> str:
        if self.fragility:
            return f"It was left alone: {self.fragility}."
        return ""

    def overflow(self, edit: Edit) -> None:
        return None  # patchelf adds a segment for what does not fit

    @property
    def has_broken_signature(self) -> bool:
        return False
