"""The registry of finding codes, each with its explanation. docs/findings.md is made from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from wheelfix.codes import recipes
from wheelfix.codes.recipes import Recipe
from wheelfix.errors import UsageError
from wheelfix.findings import Finding, Severity


class Topic(Enum):
    """A heading in the list of codes."""

    DEPENDENCIES = "Dependencies"
    SYMBOLS = "Symbols"
    RPATHS = "Rpaths"
    FILES = "Files"
    RUN = "The run"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What a code means, in Markdown."""

    topic: Topic
    severity: str  # the usual one
    cause: str
    remedy: str  # what wheelfix does, or what the user can
    prevention: str = ""  # how to put the build right, where the remedy does not say
    recipe: Recipe | None = None


class Code(Enum):
    """Every kind of finding. Users see `BUILD_PATH` as `build-path`."""

    UNREACHABLE_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause="The package ships the library, but no rpath or added DLL folder leads to it.",
        remedy=(
            "wheelfix adds a relative rpath, and removes a misspelling of it. On Windows it adds "
            "the folder in an `__init__.py`."
        ),
        recipe=recipes.RELATIVE_RPATH,
    )
    MISNAMED_NEED = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause=(
            "The dependency is a build path, the library's file has another name, or an Apple "
            "library is asked for through `@rpath`."
        ),
        remedy="wheelfix rewrites the dependency.",
        recipe=recipes.RELATIVE_RPATH,
    )
    SIBLING_WITHOUT_ROUTE = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause="Another package has the library, so it loads only after that one has.",
        remedy="wheelfix adds a relative route, and says whether it saw or assumed the sibling.",
        recipe=recipes.RELATIVE_RPATH,
    )
    LINKS_LIBPYTHON = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause="A library needs libpython, which a statically linked Python lacks.",
        remedy=(
            "wheelfix drops the dependency. It is a warning, and stays, in Mach-O files and where "
            "Python is embedded."
        ),
        recipe=recipes.NO_LIBPYTHON,
    )
    MISSING_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause="Nobody provides the library.",
        remedy="For a wheel, pass `--exclude`, `--with` or `--bundle`. On a machine, install it.",
        prevention="Ship it and add a route, or require the package that has it.",
        recipe=recipes.RELATIVE_RPATH,
    )
    MISSING_RUNTIME = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause="A DLL comes with the Visual C++ redistributable, which a new Windows lacks.",
        remedy="Pass `--bundle`, or tell users to install the redistributable.",
    )
    AMBIGUOUS_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause="Different files of that name are equally near.",
        remedy="Choose with `--add-rpath`.",
        recipe=recipes.RELATIVE_RPATH,
    )
    CROSS_SCHEME = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause=(
            "The library is under another `.data` scheme, so the route depends on the install "
            "prefix."
        ),
        remedy=(
            "Move one of the files, or pass `--add-rpath`. `--bundle` moves a program into "
            "site-packages, behind a launcher. `--installed` knows the prefix, and adds the route."
        ),
    )
    ROUTE_CONFLICT = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error",
        cause="The repair would move a dependency that already resolves to another file.",
        remedy=(
            "Rename one file, or pass `--add-rpath`. As a note: wheelfix added an rpath that holds "
            "the dependency in place."
        ),
    )
    SYSTEM_PATH = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause="Only a path outside the package, or `LD_LIBRARY_PATH`, serves the dependency.",
        remedy="Pass `--exclude` to accept that, or `--bundle`.",
    )
    ASSUMED_SIBLING = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning; error if installed",
        cause=(
            "An rpath points into a package that wheelfix neither saw nor knows, or that is not "
            "installed."
        ),
        remedy="Pass `--with`, or install it.",
    )
    SIBLING_ELSEWHERE = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause="The sibling is installed in another `site-packages`.",
        remedy="Import it first, or install both in one environment.",
    )
    TWO_COPIES = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause="One process can reach two files that are the same library.",
        remedy="Link against one.",
    )
    DUPLICATE_NEED = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="error from SDK 15, else warning",
        cause="Two load commands name one library, which macOS 15.4 and later can refuse.",
        remedy="wheelfix spells the repeat with `/./`. Removing it would rebind symbols.",
        prevention="Name each library once on the linker's command line.",
    )
    CASE_MISMATCH = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause="The dependency matches its file only where case is ignored.",
        remedy="Spell them alike.",
    )
    SHADOWED_LIBRARY = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause=(
            "A shipped library keeps a common name, such as `libssl.so.3`, and whichever copy is "
            "loaded first serves everyone."
        ),
        remedy="Give it a name of its own, as a bundler does.",
    )
    MISSING_COMPANION = Explanation(
        topic=Topic.DEPENDENCIES,
        severity="warning",
        cause=(
            "A well-known library opens another by name when first used, as MKL's do, and cannot "
            "reach it."
        ),
        remedy="wheelfix adds a route if it has seen the companion. Otherwise ship it.",
    )
    UNDEFINED_SYMBOL = Explanation(
        topic=Topic.SYMBOLS,
        severity="error; warning in a program",
        cause=(
            "Nothing that the file loads defines a symbol that it uses, or not at that version or "
            "with that C++ string ABI."
        ),
        remedy="Use the version of the library that it was built against, or build it again.",
    )
    UNDERLINKED = Explanation(
        topic=Topic.SYMBOLS,
        severity="error; warning in a program",
        cause="A shipped library defines the symbol, but the file is not linked to it.",
        remedy=(
            "wheelfix adds the dependency, if one library defines it and that is no extension "
            "module."
        ),
        prevention="Link the file to the library that the message names.",
    )
    BUILD_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="warning",
        cause="An absolute rpath belongs to the build machine.",
        remedy="wheelfix removes it, unless `--keep-rpath` matches.",
        recipe=recipes.NO_BUILD_PATHS,
    )
    WORKING_DIRECTORY_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="warning",
        cause="An rpath is empty or relative to the working directory.",
        remedy="wheelfix removes it, unless `--keep-rpath` matches.",
        recipe=recipes.RELATIVE_RPATH,
    )
    FOREIGN_TOKEN = Explanation(
        topic=Topic.RPATHS,
        severity="warning",
        cause="`$ORIGIN` in Mach-O, `@loader_path` in ELF, or `$LIB` on musl.",
        remedy="wheelfix translates the first two and removes the last.",
        recipe=recipes.RELATIVE_RPATH,
    )
    DUPLICATE_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="error on macOS, else warning",
        cause="An rpath is repeated.",
        remedy="wheelfix keeps the first.",
        prevention="Look for a flag that both the build system and `LDFLAGS` add.",
    )
    REQUESTED_PATH = Explanation(
        topic=Topic.RPATHS,
        severity="error",
        cause="A file lacks an rpath that `--add-rpath` names.",
        remedy="wheelfix adds it. As a warning: the glob matches no binary.",
        recipe=recipes.RELATIVE_RPATH,
    )
    SWALLOWED_LOAD_ERROR = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="A handler hides the failure to load a shipped library.",
        remedy="wheelfix adds a `RuntimeWarning`.",
        prevention="Let the error through, or warn with its text.",
    )
    INVALID_SIGNATURE = Explanation(
        topic=Topic.FILES,
        severity="error",
        cause="A Mach-O signature does not match its file, or arm64 code has none.",
        remedy="wheelfix signs it ad hoc.",
        prevention="Run `codesign --force --sign -` after the last step that changes the file.",
    )
    EXECUTABLE_STACK = Explanation(
        topic=Topic.FILES,
        severity="error",
        cause="A library asks for an executable stack, which glibc 2.41 and later refuse.",
        remedy="wheelfix clears the request, unless the code may put trampolines on the stack.",
        recipe=recipes.PLAIN_STACK,
    )
    NOT_EXECUTABLE = Explanation(
        topic=Topic.FILES,
        severity="error; warning if the package calls `chmod`",
        cause="A program lacks its mode bit.",
        remedy="wheelfix sets it.",
        prevention="Install it as a program. CI artifacts and zip tools often drop the mode.",
    )
    STATIC_TLS = Explanation(
        topic=Topic.FILES,
        severity="error",
        cause=(
            "What an extension module loads wants more static thread-local storage than a running "
            "process has left."
        ),
        remedy="Compile it without `-ftls-model=initial-exec`. Users can set `GLIBC_TUNABLES`.",
    )
    PAGE_SIZE = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="An aarch64 or POWER file cannot be mapped by kernels with 64 KiB pages.",
        remedy="Link with `-Wl,-z,max-page-size=65536`.",
        recipe=recipes.LARGE_PAGES,
    )
    NEWER_THAN_TAG = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="A binary needs a newer glibc, libstdc++ or macOS than the tag promises.",
        remedy="Build for the older system, or use the tag that the message names.",
    )
    WRONG_SUFFIX = Explanation(
        topic=Topic.FILES,
        severity="error",
        cause=(
            "Pythons of the tag would never import a module with this file name, and it has no "
            "twin that they would."
        ),
        remedy=(
            "Build it for that Python, or correct the tag. Renaming it could hide an ABI mismatch."
        ),
    )
    NOT_LOADABLE = Explanation(
        topic=Topic.FILES,
        severity="error",
        cause="The file was linked with `-z nodlopen`, or is Mach-O without an `LC_UUID`.",
        remedy="Link it without `-z nodlopen` or `-no_uuid`.",
    )
    NO_HEADER_ROOM = Explanation(
        topic=Topic.FILES,
        severity="that of the blocked fix",
        cause="The new load commands do not fit the Mach-O header.",
        remedy="Link with `-Wl,-headerpad_max_install_names`.",
        recipe=recipes.HEADER_ROOM,
    )
    MISSING_ARCHITECTURE = Explanation(
        topic=Topic.FILES,
        severity="warning, or error",
        cause=(
            "A binary lacks an architecture that the tag promises. It is an error for an extension "
            "module that is damaged or fits no machine of the tag, and has no good twin."
        ),
        remedy="Build it, or correct the tag.",
    )
    NOT_ANALYSED = Explanation(
        topic=Topic.FILES,
        severity="note",
        cause=(
            "A file is for another platform or only looks like a binary; or there is no model of "
            "the wheel's loader."
        ),
        remedy="None. It is passed through.",
    )
    NOT_IN_RECORD = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="RECORD has no hash for a file.",
        remedy="Check that it belongs. It is listed if the wheel is rewritten for another reason.",
    )
    RECORD_SIGNATURE = Explanation(
        topic=Topic.FILES,
        severity="warning",
        cause="The repair voids `RECORD.jws` or `RECORD.p7s`.",
        remedy="wheelfix removes it. Sign again.",
    )
    LOAD_FAILED = Explanation(
        topic=Topic.RUN,
        severity="error",
        cause="The load test or test command failed, hung or aborted.",
        remedy="The message quotes the loader.",
    )
    NOT_LOAD_TESTED = Explanation(
        topic=Topic.RUN,
        severity="note",
        cause="This Python cannot load the wheel or file. An error if `TMPDIR` is mounted noexec.",
        remedy="Run on its platform, with `--python`.",
    )
    UNUSED_OPTION = Explanation(
        topic=Topic.RUN,
        severity="note",
        cause="An ignore or an exclude matches nothing, or the baseline lacks the package.",
        remedy="Correct it, or remove it.",
    )
    BUNDLED = Explanation(
        topic=Topic.RUN,
        severity="note",
        cause="`--bundle` copied this library in.",
        remedy="None.",
    )
    INTERRUPTED_REPAIR = Explanation(
        topic=Topic.RUN,
        severity="warning",
        cause="A repair of this installed distribution was killed.",
        remedy="Run it again.",
    )
    REPAIR_FAILED = Explanation(
        topic=Topic.RUN,
        severity="error",
        cause="An edit, the bundler, the write or verification failed.",
        remedy="The message has the cause. The input is untouched.",
    )

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")

    def finding(
        self,
        severity: Severity,
        file: str,
        message: str,
        advice: str = "",
        *,
        subjects: Iterable[str] = (),
    ) -> Finding:
        """A finding with this code. An empty `file` stands for the whole package."""
        return Finding(
            code=str(self),
            severity=severity,
            file=file,
            message=message,
            advice=advice,
            subjects=tuple(dict.fromkeys(subjects)),
        )


def code_named(name: str) -> Code:
    """The code that a user has typed. Raises `UsageError` if there is none."""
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
