"""What an ELF file adds to the shared model."""

from dataclasses import dataclass, replace
from typing import ClassVar

from wheelfix.binary.model import Binary, Edit


@dataclass(frozen=True, slots=True, kw_only=True)
class ElfBinary(Binary):
    """An ELF executable or shared object."""

    format: ClassVar[str] = "ELF"

    has_runpath: bool  # its rpaths are in DT_RUNPATH, not in DT_RPATH
    versioned_needs: frozenset[str]  # those of which it requires symbol versions
    filtees: frozenset[str]  # the needs that come from DT_FILTER
    ignores_default_folders: bool  # linked with -z nodefaultlib
    refuses_dlopen: bool  # linked with -z nodlopen
    fragility: str  # why patchelf would harm it

    def edited(self, edit: Edit) -> "ElfBinary":
        new_names = dict(edit.rename)
        needs = []
        for need in self.needs:
            name = new_names.get(need.name, need.name)
            if name not in edit.drop:
                needs.append(need._replace(name=name))
        rpaths = edit.new_rpaths(self.rpaths)
        # The tag goes with the last rpath, unless an empty DT_RUNPATH is wanted.
        loses_tag = bool(self.rpaths) and not rpaths and not edit.stay_isolated
        return replace(
            self,
            needs=tuple(needs),
            rpaths=rpaths,
            has_runpath=self.has_runpath and not loses_tag,
            versioned_needs=frozenset(new_names.get(name, name) for name in self.versioned_needs),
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
