"""Every finding code, with its explanation. docs/reference/findings.md is made from this."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from wheelfix.errors import UsageError


class Recipe(NamedTuple):
    """One change to the build of a target called `ext`. The tests build with these lines."""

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
    "Set an rpath that is relative to the file, here to the folder `lib`. On macOS write "
    "`@loader_path` for `$ORIGIN`. On Windows, call `os.add_dll_directory` before the import.",
    cmake='set_target_properties(ext PROPERTIES INSTALL_RPATH "$ORIGIN/lib")',
    meson="install_rpath: '$ORIGIN/lib'",
    setuptools='runtime_library_dirs=["$ORIGIN/lib"]',
    linker="-Wl,-rpath,'$ORIGIN/lib'",
)
NO_BUILD_PATHS = Recipe(
    "Use the folder only for linking, and package the installed files, not the build tree.",
    cmake="set_target_properties(ext PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)",
    meson="build_rpath: '/build/lib'",
    setuptools='library_dirs=["/build/lib"]',
    linker="-L/build/lib",
)
NO_LIBPYTHON = Recipe(
    "Use Python's headers without linking to its library, as these lines do.",
    cmake="target_link_libraries(ext PRIVATE Python::Module)",
    meson="dependencies: python.dependency(embed: false)",
    setuptools="libraries=[]",
    linker="$(python3-config --ldflags)",
)
PLAIN_STACK = _flag(
    "Link without an executable stack, unless the code takes the address of a nested function.",
    "-Wl,-z,noexecstack",
)
LARGE_PAGES = _flag("Lay the file out for the largest pages.", "-Wl,-z,max-page-size=65536")
HEADER_ROOM = _flag("Leave room for longer paths.", "-Wl,-headerpad_max_install_names")
NO_VERSIONED_NAMES = "set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON)"


class Topic(Enum):
    """A heading in the list of codes."""

    DEPENDENCIES = "Dependencies"
    SYMBOLS = "Symbols"
    RPATHS = "Rpaths"
    FILES = "Files"
    PUBLISHING = "Before publishing"
    ENVIRONMENT = "The environment"
    RUN = "The run"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What a code means, in Markdown."""

    topic: Topic
    severity: str  # the usual one
    example: str = ""  # where the cause alone is not concrete enough
    cause: str
    remedy: str  # what wheelfix does, or what the user can
    prevention: str = ""  # how to fix the build, where the remedy does not say
    recipe: Recipe | None = None


class Code(Enum):
    """Every kind of finding. Users see `BUILD_PATH` as `build-path`."""

    UNREACHABLE_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        example="`pkg/_ext.so` links to `pkg/lib/libfoo.so`, but has no rpath to `lib`. The import "
        'fails with "libfoo.so: cannot open shared object file".',
        cause="The package ships the library, but the loader does not search its folder.",
        remedy="wheelfix adds a relative rpath (a folder for the loader to search), and removes a "
        "misspelt one. On Windows it adds a DLL directory in an `__init__.py`.",
        recipe=RELATIVE_RPATH,
    )
    MISNAMED_NEED = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        example="A module asks for `/build/libfoo.dylib`, and the wheel has `pkg/libfoo.dylib`.",
        cause="The library exists, but the dependency has the wrong name: a path of the build "
        "machine, another file name, or `@rpath` for one of Apple's libraries.",
        remedy="wheelfix rewrites the dependency. A relative path in a program that may be copied "
        "elsewhere before it runs is left alone, with a warning.",
        recipe=RELATIVE_RPATH,
    )
    SIBLING_WITHOUT_ROUTE = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning; error on Pyodide",
        example="`import myops` cannot find `libtorch.so`, unless `import torch` comes first.",
        cause="The library is in a sibling (another package in the same `site-packages`), and the "
        "file does not search there. It loads only once the sibling has loaded it, and on "
        "Pyodide not even then.",
        remedy="wheelfix adds a relative rpath or a DLL directory. The message says whether it saw "
        "the sibling's files or assumed them.",
        recipe=RELATIVE_RPATH,
    )
    LINKS_LIBPYTHON = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        example='The import fails with "libpython3.12.so.1.0: cannot open shared object file".',
        cause="A library links to libpython, which a statically linked Python does not have. On "
        "Android, it links to the libpython of one version, and the tag promises another too.",
        remedy="wheelfix removes the dependency. In a macOS file, or one that may start Python, it "
        "leaves the dependency and gives a warning. On Android, link to `libpython3.so`.",
        recipe=NO_LIBPYTHON,
    )
    MISSING_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error; warning where Python opens it by name, and the machine is not known",
        example="A module links to `libpq.so.5`, which only the build machine has.",
        cause="Nothing provides a library that a binary depends on, or that Python opens during "
        "the import. On Windows, that can be the DLL of another version of Python.",
        remedy="For a wheel, pass `--bundle` to copy the library in, `--with` if another wheel has "
        "it, or `--exclude` if users install it. On your own machine, install the library.",
        prevention="Ship it and add an rpath, or require the package that has it.",
        recipe=RELATIVE_RPATH,
    )
    MISSING_RUNTIME = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example="A module needs `msvcp140.dll`. On a fresh Windows, its import fails.",
        cause="A DLL comes with a Visual C++ redistributable, which users may not have. Each "
        "version before 2015 has its own redistributable.",
        remedy="Pass `--bundle`, or tell users to install the redistributable.",
    )
    AMBIGUOUS_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        example="`pkg/_ext.so` needs `libfoo.so`, and `pkg/cpu` and `pkg/gpu` each have one.",
        cause="Different files could be the library, and none is nearer than the others.",
        remedy="Name the right folder with `--add-rpath`, or remove the other file.",
        recipe=RELATIVE_RPATH,
    )
    CROSS_SCHEME = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        example="A program in `.data/scripts` links to a library in `site-packages`.",
        cause="The file and its library are installed into different folders of the environment "
        "(`.data` schemes), and the path between those differs from one install to another.",
        remedy="Move one of the files, or pass `--add-rpath`. `--bundle` moves a program into "
        "`site-packages` and leaves a launcher. `repair --installed` knows the path, and adds it.",
    )
    ROUTE_CONFLICT = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error; warning if the fault that it leaves unrepaired is one",
        example="The rpath that finds `libfoo.so` would also find a second `libbar.so`.",
        cause="An edit was left out, because a dependency that already resolves would then load a "
        "different file.",
        remedy="Rename one of the two files, or pass `--add-rpath`. If this is only a note, "
        "wheelfix added an rpath that keeps the dependency on its old file.",
    )
    SYSTEM_PATH = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example="A module finds `libfoo.so` through `/opt/foo/lib`, which users may not have.",
        cause="Only a folder outside the package, or `LD_LIBRARY_PATH`, provides the library. With "
        "`--plat`, it can also be a desktop library that a minimal system lacks.",
        remedy="Pass `--exclude` if users install it there, or `--bundle` to copy it in.",
    )
    ASSUMED_SIBLING = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning; error if installed",
        example="A module has the rpath `$ORIGIN/../foo/lib`, and wheelfix has not seen `foo`.",
        cause="An rpath points into another package (a sibling) that wheelfix has not seen and "
        "does not know, or that is not installed.",
        remedy="Pass that package's wheel with `--with`, or install it.",
    )
    SIBLING_ELSEWHERE = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example="A torch extension is in a virtual environment, and torch is outside it.",
        cause="The package that has the library (a sibling) is installed in another "
        "`site-packages`, which no relative rpath reaches.",
        remedy="Import that package first, or install both in one environment.",
    )
    TWO_COPIES = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example="Two modules load two copies of `libfoo.so`, and neither sees the other's state.",
        cause="One process can load the same library from two files.",
        remedy="Link everything against one copy.",
    )
    DUPLICATE_NEED = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error if built with SDK 15 or later, else warning",
        example='The import fails with "duplicate linked dylib".',
        cause="A binary lists one library twice, which macOS 15.4 and later can refuse.",
        remedy="wheelfix inserts `/./` into the second name, so that the two differ. It cannot "
        "remove one, because symbols refer to a library by its position in the list.",
        prevention="Name each library once on the linker's command line.",
    )
    CASE_MISMATCH = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example="A module asks for `libFoo.dylib`, and the file is `libfoo.dylib`.",
        cause="The library is found only on a file system that ignores case.",
        remedy="Use the same case in the file's name and in the dependency.",
    )
    SHADOWED_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning; error if a sibling with an older copy is always imported first",
        example="A wheel ships `libssl.so.3`, but gets the system's if `import ssl` comes first.",
        cause="A shipped library has a common name, and the whole process uses whichever copy is "
        "loaded first. On Windows, the system's also wins if no DLL directory has the shipped one.",
        remedy="Give the library a unique name, as auditwheel and delvewheel do.",
    )
    COPIED_SYSTEM_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error for one of Windows' KnownDLLs, else warning",
        example="A bundler has copied `kernel32.dll` into the wheel, under a new name.",
        cause="The package ships a copy of one of Windows' own DLLs, which works only on the build "
        "of Windows that it came from.",
        remedy="Exclude that DLL from the bundler, and bundle again.",
    )
    RENAMED_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example='`CDLL("libfoo.so")` fails, because the copy is called `libfoo-1a2b3c4d.so`.',
        cause="`--bundle` gave a library a new name, and Python still opens it by the old one.",
        remedy="Open the copy by its path, or pass `--exclude` for that library.",
    )
    MISSING_COMPANION = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        example="MKL loads, and the first call fails because its kernel library was not shipped.",
        cause="A well-known library opens another by name on first use, and will not find it.",
        remedy="If wheelfix has seen that other library, it adds an rpath. Otherwise, ship it.",
    )
    UNDEFINED_SYMBOL = Explanation(
        topic=Topic.SYMBOLS,
        severity="error; warning in a program, or if only later Pythons lack it",
        example='An extension that was built for another torch fails with "undefined symbol".',
        cause="A file uses a symbol that none of its libraries defines, or not at that version or "
        "with that C++ string ABI. It can also be a symbol that the Python of the tag lacks.",
        remedy="Use the version of the library that it was built against, or build it again.",
    )
    UNDERLINKED = Explanation(
        topic=Topic.SYMBOLS,
        severity="error; warning in a program",
        example="`_ext.so` calls a function of `libfoo.so`, but was linked without `-lfoo`.",
        cause="A shipped library defines the symbol, but the file is not linked to it.",
        remedy="wheelfix adds the dependency if that is safe: exactly one library defines the "
        "symbol, it is sure to load, it is not an extension module, and no library that is loaded "
        "with `RTLD_GLOBAL` may define the symbol already.",
        prevention="Link the file to the library that the message names.",
    )
    BUILD_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="warning",
        example="A module has the rpath `/home/ci/build/lib`, and loads whatever is put there.",
        cause="An rpath is an absolute path of the build machine.",
        remedy="wheelfix removes it, unless a library may be found only through it or "
        "`--keep-rpath` matches.",
        recipe=NO_BUILD_PATHS,
    )
    WORKING_DIRECTORY_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="warning",
        example="With the rpath `lib`, a module searches `./lib`, wherever the user runs Python.",
        cause="An rpath is empty or relative, so libraries can load from the working directory.",
        remedy="wheelfix removes it, on the same conditions as a `build-path`.",
        recipe=RELATIVE_RPATH,
    )
    FOREIGN_TOKEN = Explanation(
        topic=Topic.RPATHS,
        severity="warning",
        example="A macOS module has the rpath `$ORIGIN/lib`, which only Linux understands.",
        cause="An rpath uses a variable that this platform's loader does not know: `$ORIGIN` in "
        "Mach-O, `@loader_path` in ELF, or `$LIB` on musl. Pyodide knows `$ORIGIN` only without "
        "braces, and only at the start of an entry.",
        remedy="wheelfix translates `$ORIGIN` and `@loader_path`, and removes a `$LIB` rpath.",
        recipe=RELATIVE_RPATH,
    )
    DUPLICATE_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="error if built with macOS SDK 15.4 or later, else warning",
        example='The import fails with "duplicate LC_RPATH".',
        cause="A binary lists one rpath twice, which macOS 15.4 and later can refuse.",
        remedy="wheelfix keeps the first.",
        prevention="Look for a flag that both the build system and `LDFLAGS` add.",
    )
    REQUESTED_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="error",
        cause="A file lacks an rpath that `--add-rpath` names.",
        remedy="wheelfix adds it. If this is only a warning, the option's glob matches no binary.",
        recipe=RELATIVE_RPATH,
    )
    SWALLOWED_LOAD_ERROR = Explanation(
        topic=Topic.FILES,
        severity="warning",
        example="`CDLL(path)` fails inside `except OSError: pass`, and a feature is just missing.",
        cause="An `except` clause only passes, or logs quietly, when one of the package's "
        "libraries fails to load.",
        remedy="wheelfix adds a `RuntimeWarning` to the clause, with the loader's reason.",
        prevention="Let the error through, or warn with its text.",
    )
    INVALID_SIGNATURE = Explanation(
        topic=Topic.FILES,
        severity="error",
        example="A library was stripped after it was signed, and macOS kills the import.",
        cause="The signature of a macOS binary does not match its content, or arm64 code has none.",
        remedy="wheelfix gives it an ad hoc signature, which needs no certificate.",
        prevention="Run `codesign --force --sign -` after the last step that changes the file.",
    )
    EXECUTABLE_STACK = Explanation(
        topic=Topic.FILES,
        severity="error",
        example='The import fails with "cannot enable executable stack".',
        cause="A library asks for an executable stack, which glibc 2.41 and later refuse.",
        remedy="wheelfix clears the request, unless the library shows a sign of running code on "
        "its stack, or is installed where glibc allows it. Test the result with `--test-command`.",
        recipe=PLAIN_STACK,
    )
    NOT_EXECUTABLE = Explanation(
        topic=Topic.FILES,
        severity="error; warning if the package's Python calls `chmod` on that file",
        example='Running `pkg/bin/tool` fails with "Permission denied".',
        cause="A program in the package is not marked as executable.",
        remedy="wheelfix marks it as executable.",
        prevention="Install it as a program. CI artifacts and zip tools often drop the mode.",
    )
    STATIC_TLS = Explanation(
        topic=Topic.FILES,
        severity="error",
        example='The import fails with "cannot allocate memory in static TLS block".',
        cause="An extension module and its libraries need more static thread-local storage than a "
        "running process has left.",
        remedy="Compile it without `-ftls-model=initial-exec`. Users can set `GLIBC_TUNABLES`.",
    )
    PAGE_SIZE = Explanation(
        topic=Topic.FILES,
        severity="warning",
        example='The import fails on some Arm servers with "not page-aligned".',
        cause="The file is laid out for memory pages smaller than some kernels use: 64 KiB on "
        "aarch64 and POWER, and 16 KiB on Android.",
        remedy="Link with `-Wl,-z,max-page-size=65536`.",
        recipe=LARGE_PAGES,
    )
    NEWER_THAN_TAG = Explanation(
        topic=Topic.FILES,
        severity="error beyond `manylinux_2_28` or the Linux of `--plat`, else warning",
        example="A `manylinux_2_17` wheel needs `GLIBC_2.34`. It installs on Debian 11, and fails.",
        cause="A binary needs a newer glibc, libstdc++ or macOS than the tag promises.",
        remedy="Build for the older system, or use the tag that the message names.",
    )
    WRONG_SUFFIX = Explanation(
        topic=Topic.FILES,
        severity="error",
        example="A `cp312` wheel has `_ext.cpython-311-darwin.so`, which Python 3.12 never finds.",
        cause="The module's file name is for another Python than the wheel's tag, and the package "
        "has no build of it for the right one.",
        remedy="Build it for that Python, or correct the tag. Renaming it could hide an ABI "
        "mismatch.",
    )
    NOT_PURE = Explanation(
        topic=Topic.FILES,
        severity="error",
        example="A `py3-none-any` wheel has `_ext.cpython-312-darwin.so`. It installs on Linux.",
        cause="The tag says that the wheel is pure Python, but its import needs an extension "
        "module that was built for one system.",
        remedy="Tell the build backend of the module, so that it chooses a platform tag. For a "
        "wheel that is built already, use `wheel tags`.",
    )
    MISSING_INIT_FUNCTION = Explanation(
        topic=Topic.FILES,
        severity="error; warning if the file may be meant for something other than `import`",
        example='The import fails with "dynamic module does not define module export function".',
        cause="An extension module does not export the `PyInit_` function for its file's name, so "
        "Python loads it and then refuses it.",
        remedy="Use one name in the build and in the source, as in `PYBIND11_MODULE` or "
        "`#[pymodule]`. Declare a function of your own with `PyMODINIT_FUNC`.",
    )
    NOT_LOADABLE = Explanation(
        topic=Topic.FILES,
        severity="error",
        example='A copy was interrupted, and the import fails with "file too short".',
        cause="The file is truncated, was linked with `-z nodlopen`, or has a defect that macOS "
        "refuses. On iOS, a module was linked as a bundle, or needs a library in `site-packages`. "
        "In a wheel for Pyodide, a `.so` file is not a WebAssembly library.",
        remedy="Build or link it again, as the finding says.",
    )
    NO_HEADER_ROOM = Explanation(
        topic=Topic.FILES,
        severity="that of the finding whose repair it blocks",
        cause="A macOS binary has too little room in its header for the rpath or name that a "
        "repair adds.",
        remedy="Link with `-Wl,-headerpad_max_install_names`.",
        recipe=HEADER_ROOM,
    )
    MISSING_ARCHITECTURE = Explanation(
        topic=Topic.FILES,
        severity="warning, or error",
        example="A `universal2` wheel has a module for x86_64 only, which fails on Apple silicon.",
        cause="A binary lacks an architecture that the tag promises. It is an error for an "
        "extension module, unless the package has another build of it or can do without it.",
        remedy="Build it, or correct the tag.",
    )
    NOT_ANALYSED = Explanation(
        topic=Topic.FILES,
        severity="note",
        example="A Linux wheel holds a Windows DLL, or a wheel is for FreeBSD.",
        cause="A file was not checked: it is for another platform, it only looks like a binary, or "
        "wheelfix has no model of the wheel's loader.",
        remedy="There is nothing to do. The file is left as it is.",
    )
    NOT_IN_RECORD = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="The wheel's list of files, RECORD, has no hash for this one.",
        remedy="Check that the file belongs there. A repair that rewrites the wheel lists it.",
    )
    RECORD_SIGNATURE = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="The repair changes RECORD, which makes `RECORD.jws` or `RECORD.p7s` invalid.",
        remedy="wheelfix removes that signature. Sign the repaired wheel again.",
    )
    TWO_OPENMP_RUNTIMES = Explanation(
        topic=Topic.PUBLISHING,
        severity="warning, which does not fail `--strict`",
        example='Importing the package together with torch stops with "OMP: Error #15".',
        cause="The wheel loads its own OpenMP runtime, and a package that it is used with ships "
        "another. LLVM's and Intel's can stop a process that loads a second one.",
        remedy="Link against the other package's runtime, or tell users to keep the two apart.",
    )
    UNPINNED_ABI = Explanation(
        topic=Topic.PUBLISHING,
        severity="note",
        example='A wheel requires `torch>=2.9`, and fails with "undefined symbol" on torch 2.10.',
        cause="A binary uses torch's C++ ABI, which changes with each minor release, and the "
        "wheel's requirements allow later ones.",
        remedy="Require the release that it was built with, as in `torch==2.9.*`, or use only "
        "torch's stable ABI.",
    )
    PLAIN_LINUX_TAG = Explanation(
        topic=Topic.PUBLISHING,
        severity="note",
        cause="The wheel has a tag such as `linux_x86_64`, which PyPI refuses.",
        remedy="Pass `--bundle`, which gives it a manylinux or musllinux tag.",
    )
    IDENTICAL_COPIES = Explanation(
        topic=Topic.PUBLISHING,
        severity="note",
        cause="The wheel holds a library more than once, usually because symbolic links such as "
        "`libfoo.so.1` were packed as files.",
        remedy="Ship each library once, under the name that other binaries link to.",
        prevention=f"In CMake, put `{NO_VERSIONED_NAMES}` after `project()`.",
    )
    DAMAGED_FILE = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error if it stops an import, else warning",
        example='The disk filled up during the install, and the import says "file too short".',
        cause="An installed library or module is gone, or differs from RECORD. For `why`, that may "
        "also be the source folder of an editable install.",
        remedy="Install the same version again.",
    )
    OVERWRITTEN_FILE = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="warning",
        example="opencv-python and opencv-python-headless both install `cv2`.",
        cause="Another distribution installs the same file, and has overwritten this one's.",
        remedy="Uninstall one, and install the other again.",
    )
    LEFTOVER_FILE = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error, from `why` only",
        example="One release was unpacked over another, whose `main.so` now hides `main.py`.",
        cause="Python imports a file from an earlier release of a package.",
        remedy="Uninstall the package until nothing is left of it, and install it again.",
    )
    FOREIGN_WHEEL = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error for a module of another machine, and with `--plat`; else warning",
        example="Packages were installed on a Mac, and then copied to a Linux server.",
        cause="The package is, or came from, a wheel for another system, machine or Python.",
        remedy="Install it on the machine where it runs, or give pip that machine's `--platform` "
        "and `--python-version`.",
    )
    NUMPY_MISMATCH = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error; warning in a library",
        example='The import fails with "numpy.dtype size changed" or "_ARRAY_API not found".',
        cause="A binary was built for NumPy 1, and NumPy 2 is installed.",
        remedy="Upgrade the package, or install `numpy<2`.",
        prevention="Build against NumPy 2. The result works with NumPy 1 too.",
    )
    VERSION_CONFLICT = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="warning; error from `why`, where a traceback shows the failure",
        example="torchvision requires `torch==2.8.0`, and torch 2.9.0 is installed.",
        cause="One package requires a version of another that is not the installed one. `check` "
        "reports this only between packages with native code.",
        remedy="Install a pair that was released together.",
    )
    OUT_OF_STEP = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error, from `why` only",
        example="gensim 4.3.2 imports `triu`, which SciPy 1.13 has dropped.",
        cause="A package fails on something of another's, or of Python's, although no requirement "
        "is broken. This is an inference from the traceback.",
        remedy="Upgrade the package that fails, or go back to an older release of the other. "
        "`wheelfix why --try` finds versions that work.",
    )
    MISSING_MODULE = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error, from `why` only",
        example="A package imports `pkg_resources`, and does not require setuptools.",
        cause="A package imports a module that is not installed, and that it does not require.",
        remedy="Install the project that has the module, or upgrade the package.",
    )
    BUILD_MISMATCH = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="warning",
        example="torchvision is the `+cpu` build, and torch is the `+cu128` build.",
        cause="A package pins another, but the two were built for different hardware.",
        remedy="Install both from one index.",
    )
    WRONG_COPY = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error, from `why` only",
        example="`LD_LIBRARY_PATH` puts an old CUDA library before the one that torch installed.",
        cause="The wrong copy of a library, a Qt plugin or a whole package is found first, because "
        "of an environment variable, conda, the working directory or another package.",
        remedy="Take that copy's folder off the search path, update it, or uninstall its package.",
    )
    OLD_RUNTIME = Explanation(
        topic=Topic.ENVIRONMENT,
        severity="error, from `why` only",
        example='The import crashes or says "DLL load failed", although no DLL is missing.',
        cause="The machine's `msvcp140.dll` is too old for the Visual C++ that built a file.",
        remedy="Install the latest Visual C++ redistributable.",
    )
    LOAD_FAILED = Explanation(
        topic=Topic.RUN,
        severity="error",
        cause="The package failed, hung or crashed under `--load-test` or `--test-command`.",
        remedy="Read the finding's message, which quotes the loader or the command.",
    )
    NOT_LOAD_TESTED = Explanation(
        topic=Topic.RUN,
        severity="note",
        example="`--load-test` was given a macOS wheel on Linux.",
        cause="The load test was skipped, because this Python cannot load the wheel or file. It is "
        "an error if `TMPDIR` is mounted noexec.",
        remedy="Run it on the wheel's platform, and pass `--python` for the wheel's Python.",
    )
    UNUSED_OPTION = Explanation(
        topic=Topic.RUN,
        severity="note",
        cause="An `--ignore` or `--exclude` matches nothing, or the baseline lacks the package.",
        remedy="Correct it, or remove it.",
    )
    BUNDLED = Explanation(
        topic=Topic.RUN,
        severity="note",
        cause="`--bundle` copied this library into the wheel.",
        remedy="There is nothing to do.",
    )
    INTERRUPTED_REPAIR = Explanation(
        topic=Topic.RUN,
        severity="warning",
        cause="A repair of this installed distribution was killed.",
        remedy="Run the repair again, which finishes the job.",
    )
    REPAIR_FAILED = Explanation(
        topic=Topic.RUN,
        severity="error",
        cause="wheelfix could not edit a file, run the bundler, or write or verify the result.",
        remedy="Read the finding's message, which has the reason. The input was not changed.",
    )

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")


def code_named(name: str) -> Code:
    """Return the code that a user has typed. Raises `UsageError` if there is none."""
    codes = {str(code): code for code in Code}
    if name in codes:
        return codes[name]
    import difflib

    tip = "wheelfix explain lists them."
    if "," in name:
        tip = "Give each code on its own."
    elif close := difflib.get_close_matches(name.lower(), codes, n=1):
        tip = f"Did you mean {close[0]}?"
    raise UsageError(f"there is no finding code {name!r}", tip)
