"""What well-known libraries do that their files do not show. This is data."""

from wheelfix import paths
from wheelfix.resolve.layouts import WELL_KNOWN

# By folder: the library that importing that package loads into the global scope.
_LOADED_GLOBALLY = {
    f"{paths.SITE}/torch/lib": ("libtorch_global_deps.so", "libtorch_global_deps.dylib"),
}
# The packages whose libraries offer only C functions.
_C_PACKAGES = (f"{paths.SITE}/nvidia/",)
# By the stem of a library: those of which it opens one, under a name that is otherwise its own.
_COMPANIONS = {
    "mkl_rt": ("mkl_core",),
    "mkl_core": ("mkl_def", "mkl_mc3", "mkl_avx2", "mkl_avx512"),
}


def loaded_globally(folder: str) -> tuple[str, ...]:
    """The files in a sibling's folder whose symbols all can use, once it is imported."""
    return _LOADED_GLOBALLY.get(folder, ())


def is_c_library(filename: str) -> bool:
    """Whether the library is known to export no C++ names that others use."""
    for folder, layout in WELL_KNOWN.items():
        if folder.startswith(_C_PACKAGES) and paths.matches_any(filename, layout.libraries):
            return True
    return False


def companions_of(filename: str) -> list[str]:
    """The files of which this library has to find one at run time."""
    stem = paths.library_stem(filename)
    return [filename.replace(stem, companion, 1) for companion in _COMPANIONS.get(stem, ())]
