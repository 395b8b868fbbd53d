"""What Linux objects to in one ELF file, however it is loaded."""

from collections.abc import Collection, Iterator

from wheelfix.binary.elf.model import ElfBinary
from wheelfix.codes import Code
from wheelfix.findings import listing
from wheelfix.platforms.base import Flaw
from wheelfix.platforms.linux import policy
from wheelfix.platforms.linux.policy import GlibcVersion

_ARCHS_WITH_LARGE_PAGES = ("aarch64", "ppc64le", "ppc64")
_LARGE_PAGE = 64 << 10


def small_pages(file: str, binary: ElfBinary) -> Iterator[Flaw]:
    """A flaw if some kernels of its architecture have pages that it cannot be mapped with."""
    if binary.arch in _ARCHS_WITH_LARGE_PAGES and binary.largest_page < _LARGE_PAGE:
        message = (
            f"Its segments are laid out for pages of {binary.largest_page >> 10} KiB, so it does "
            f"not load on the {binary.arch} kernels that have larger ones."
        )
        advice = "Link it with -Wl,-z,max-page-size=65536, and edit it only with patchelf 0.19+."
        yield Flaw(binary, Code.PAGE_SIZE.finding("warning", file, message, advice))


def newer_than_tag(
    file: str, binary: ElfBinary, promised: GlibcVersion, shipped: Collection[str]
) -> Iterator[Flaw]:
    """A flaw if it asks the system for symbol versions that the oldest promised one lacks."""
    by_tag: dict[GlibcVersion, set[str]] = {}
    for library, version, is_weak in binary.required_versions:
        if is_weak or library in shipped:
            continue
        if tag := policy.oldest_tag_with(version, binary.arch, promised):
            by_tag.setdefault(tag, set()).add(version)
    if not by_tag:
        return
    newest = max(by_tag)
    versions = sorted(by_tag[newest])
    message = (
        f"It needs {listing(versions)}, which {_tag(promised)} does not promise. Its true tag is "
        f"{_tag(newest)}."
    )
    advice = "Build it on the older system, or correct the tag."
    finding = Code.NEWER_THAN_TAG.finding("warning", file, message, advice, subjects=versions)
    yield Flaw(binary, finding)


def _tag(glibc: GlibcVersion) -> str:
    return f"manylinux_{glibc[0]}_{glibc[1]}"
