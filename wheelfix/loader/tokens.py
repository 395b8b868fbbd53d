"""What the text of a search entry or a need means to each loader."""

import re

from wheelfix.binary.model import Format

_ORIGIN = {
    Format.ELF: re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}"),
    Format.MACHO: re.compile(r"@loader_path(?=/|$)"),
}
_EXECUTABLE = re.compile(r"@executable_path(?=/|$)")
_MACHINE_DEPENDENT = re.compile(r"\$\{?(LIB|PLATFORM)\b")


def after_origin(text: str, binary_format: Format) -> str | None:
    """What follows `$ORIGIN` or `@loader_path`, if the text starts with it."""
    match = _ORIGIN[binary_format].match(text)
    return text[match.end() :] if match else None


def expand(
    text: str, binary_format: Format, folder: str, executable_folder: str | None = None
) -> str | None:
    """The path that `text` stands for in a file in `folder`, or None if only the machine knows."""
    if binary_format is Format.ELF and _MACHINE_DEPENDENT.search(text):
        return None
    if (rest := after_origin(text, binary_format)) is not None:
        return (folder or ".") + rest
    if executable_folder is not None and (match := _EXECUTABLE.match(text)):
        return (executable_folder or ".") + text[match.end() :]
    return text if text.startswith("/") else None


def depends_on_machine(text: str, binary_format: Format) -> bool:
    if binary_format is Format.ELF:
        return bool(_MACHINE_DEPENDENT.search(text))
    return bool(_EXECUTABLE.match(text))


def voids_musl_path(text: str) -> bool:
    """musl ignores the whole search path if any `$` in it is not `$ORIGIN`."""
    return "$" in _ORIGIN[Format.ELF].sub("", text)


def translated(text: str, binary_format: Format) -> str:
    """The entry with the other format's word for "this folder" changed to ours."""
    other = Format.MACHO if binary_format is Format.ELF else Format.ELF
    rest = after_origin(text, other)
    return text if rest is None else binary_format.origin + rest
