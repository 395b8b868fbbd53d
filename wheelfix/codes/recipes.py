"""How to put a build right, in each build system. The tests build with these very lines."""

from typing import NamedTuple


class Recipe(NamedTuple):
    """One change to the build of a target called `ext`."""

    goal: str
    cmake: str
    meson: str  # an argument of the target
    setuptools: str  # an argument of the Extension
    linker: str


def _flag(goal: str, flag: str) -> Recipe:
    return Recipe(
        goal,
        cmake=f'target_link_options(ext PRIVATE "{flag}")',
        meson=f"link_args: ['{flag}']",
        setuptools=f'extra_link_args=["{flag}"]',
        linker=flag,
    )


RELATIVE_RPATH = Recipe(
    "Spell the way from the file's own folder, here to `lib` beside it. On macOS write "
    "`@loader_path` for `$ORIGIN`. On Windows, call `os.add_dll_directory` before the import.",
    cmake='set_target_properties(ext PROPERTIES INSTALL_RPATH "$ORIGIN/lib")',
    meson="install_rpath: '$ORIGIN/lib'",
    setuptools='runtime_library_dirs=["$ORIGIN/lib"]',
    linker="-Wl,-rpath,'$ORIGIN/lib'",
)
NO_BUILD_PATHS = Recipe(
    "Name a folder for linking only, and pack what the install step writes, not the build tree.",
    cmake="set_target_properties(ext PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)",
    meson="build_rpath: '/build/lib'",
    setuptools='library_dirs=["/build/lib"]',
    linker="-L/build/lib",
)
NO_LIBPYTHON = Recipe(
    "Take Python's headers without its library: use this in place of what links to it.",
    cmake="target_link_libraries(ext PRIVATE Python::Module)",
    meson="dependencies: python.dependency(embed: false)",
    setuptools="libraries=[]",
    linker="$(python3-config --ldflags)",
)
PLAIN_STACK = _flag(
    "Unless the code takes the address of a nested function, tell the linker.",
    "-Wl,-z,noexecstack",
)
LARGE_PAGES = _flag("Lay the file out for the largest pages.", "-Wl,-z,max-page-size=65536")
HEADER_ROOM = _flag("Leave room for longer paths.", "-Wl,-headerpad_max_install_names")
