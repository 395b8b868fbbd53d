"""The command line's grammar. An option that is not given stays out of the namespace."""

import argparse
from collections.abc import Sequence
from typing import Any

from wheelfix import __version__

Flags = dict[str, Any]  # by the name of their field in `Options`, where they have one

_STATUS = "Exit status: 0 if no error remains, 1 if any does, 2 for bad usage or input."
_PATH_HELP = "look for installed packages in this folder, such as a Lambda layer or pip's target"
_PYTHON_HELP = "the environment's interpreter or folder (default: the active environment)"

_ABOUT = """\
Find out why the native libraries of a package do not load, and repair them.

examples:
  wheelfix repair dist/*.whl    repair wheels in place
  wheelfix why cv2              find out why `import cv2` fails"""
_WHY = """\
Find out why an import fails in an environment, and print a command to fix it.
It changes nothing, and runs the package's code only with --load-test or --try.

examples:
  wheelfix why "libGL.so.1: cannot open shared object file"
  python app.py 2>&1 | wheelfix why -
  wheelfix why gensim --try"""
_REPAIR = """\
Repair wheels in place, or installed packages, so that their libraries load.
A wheel with an error that cannot be repaired is left as it is. Libraries from
this machine are copied in only with --bundle.

examples:
  wheelfix repair dist/*.whl
  wheelfix repair --bundle -w wheelhouse dist/*.whl
  wheelfix repair --installed executorch"""
_CHECK = """\
Report which native libraries will not load, and why. It changes nothing.

examples:
  wheelfix check dist/*.whl
  wheelfix check --installed    check every package in the environment
  wheelfix check --installed --path python --plat manylinux_2_34_aarch64"""
_SHOW = """\
Show a tree of the libraries that each binary loads, and where each is found.

example:
  wheelfix show dist/*.whl"""
_EXPLAIN = """\
Explain a finding's code: what users see, why, and how to fix the build.

example:
  wheelfix explain unreachable-library"""
_HOOK = """\
Install a hook in an environment, which repairs the named packages whenever pip
installs them there. WHEELFIX_HOOK=0 turns it off. It does not work with uv.

example:
  wheelfix hook install executorch"""


def parse(argv: Sequence[str] | None) -> Flags:
    """Return the flags that were given. Bad usage ends the program, with status 2."""
    parser = _parser()
    # argparse takes only one run of positionals, and people write `a.whl -w out b.whl`.
    namespace, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return vars(namespace) | {"targets": [*namespace.targets, *rest]}


def _parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="wheelfix",
        description=_ABOUT,
        epilog="For the options of a command, run: wheelfix COMMAND --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"wheelfix {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    why = command("why", "find out why an import fails, and what to run", _WHY)
    why.epilog = "Exit status: 1 if a fault was found, 0 if none, 2 for bad usage or input."
    why.add_argument(
        "targets",
        nargs="+",
        metavar="QUESTION",
        help="an error message, an import name, a library, a path, or - to read standard input",
    )
    why.add_argument("--python", metavar="PATH", help=_PYTHON_HELP)
    why.add_argument("--path", action="append", metavar="DIR", help=_PATH_HELP)
    why.add_argument(
        "--load-test", action="store_true", help="also run the failing import, and watch the loader"
    )
    why.add_argument(
        "--try",
        action="store_true",
        help="try remedies in a copy of the environment until the import works; downloads wheels",
    )
    why.add_argument("--yes", action="store_true", help="let --try download much without asking")
    why.add_argument("--format", choices=["text", "json"], default="text", help="default: text")

    repair = command("repair", "repair wheels or installed packages", _REPAIR)
    _add_common(repair, ["text", "json", "github"])
    _add_writing(repair)
    _add_load_test(repair)
    _add_bundle(repair)

    check = command("check", "report what is wrong, and change nothing", _CHECK)
    _add_common(check, ["text", "json", "github"])
    _add_target(check)
    _add_load_test(check)

    show = command("show", "show where the loader finds each library", _SHOW)
    _add_common(show, ["text", "json", "github", "mermaid"])

    explain = command("explain", "say what a finding means, and how to fix the build", _EXPLAIN)
    explain.add_argument("targets", nargs="*", default=[], metavar="CODE", help="default: list all")

    hook = command("hook", "repair chosen packages after each pip install", _HOOK)
    hook.add_argument("action", choices=["install", "uninstall", "status"])
    hook.add_argument(
        "targets",
        nargs="*",
        default=[],
        metavar="NAME",
        help="what to repair (default: executorch)",
    )
    hook.add_argument("--python", metavar="PATH", help=_PYTHON_HELP)
    return top


def _add_common(command: argparse.ArgumentParser, formats: list[str]) -> None:
    command.epilog = _STATUS
    add = command.add_argument
    add(
        "targets",
        nargs="*",
        default=[],
        metavar="WHEEL",
        help="a wheel, a folder of them or a glob; with --installed, a package's name",
    )
    add("--installed", action="store_true", help="work on installed packages, not on wheels")
    add("--python", metavar="PATH", help=_PYTHON_HELP)
    add("--path", action="append", metavar="DIR", help=_PATH_HELP)
    add("--strict", action=argparse.BooleanOptionalAction, help="fail on warnings too")
    add("--format", choices=formats, default="text", help="default: text")
    add(
        "--config",
        metavar="FILE",
        default=None,
        help="read [tool.wheelfix] from here, not ./pyproject.toml",
    )
    add("-j", "--jobs", type=int, metavar="N", help="packages at a time (default: up to 8)")
    add = command.add_mutually_exclusive_group().add_argument
    level: Flags = {"action": "store_const", "dest": "verbosity", "default": "normal"}
    add("-q", "--quiet", const="quiet", help="print only errors and the summary", **level)
    add("-v", "--verbose", const="verbose", help="print every file, assumption and step", **level)

    add = command.add_argument_group(
        "libraries and rpaths (each option can be repeated)",
        "An rpath is a folder in which a binary looks for its libraries. A sibling is\n"
        "another package in the same site-packages, as torch is for a torch extension.",
    ).add_argument
    add("--exclude", action="append", metavar="GLOB", help="users install this library themselves")
    add(
        "--with",
        action="append",
        dest="siblings",
        metavar="PATH",
        help="look for libraries in this sibling: a wheel, a folder of them, or a site-packages",
    )
    add("--add-rpath", action="append", metavar="GLOB=RPATH", help="add RPATH to matching files")
    add("--keep-rpath", action="append", metavar="GLOB", help="never remove an rpath that matches")

    add = command.add_argument_group("accepting known findings").add_argument
    add(
        "--ignore",
        action="append",
        metavar="CODE[:GLOB]",
        help="neither repair nor fail on this code, in all files or those that match",
    )
    add("--baseline", metavar="REPORT.json", help="fail only on findings not in this report")


def _add_target(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("checking for another machine").add_argument
    add("--plat", metavar="TAG", help="its platform, such as manylinux_2_34_aarch64")
    add("--python-version", metavar="X.Y", help="its version of CPython, such as 3.13")


def _add_writing(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("writing").add_argument
    add("-w", "--wheel-dir", metavar="DIR", help="write here, and leave the inputs as they are")
    add("--dry-run", action="store_true", help="show the plan with source diffs; write nothing")
    add(
        "--replace-signature",
        action=argparse.BooleanOptionalAction,
        help="edit macOS files that have a Developer ID signature, and sign them ad hoc",
    )


def _add_load_test(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("load test (runs the package's code)").add_argument
    add(
        "--load-test",
        action="store_true",
        help="load the binaries for real, in a temporary environment with the packages of --python",
    )
    add("--test-command", metavar="CMD", help="also run this shell command in it")
    add(
        "--load-timeout",
        type=float,
        metavar="SECONDS",
        help="limit for each process (default: 120)",
    )


def _add_bundle(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("bundling").add_argument
    add(
        "--bundle",
        action="store_true",
        help="copy in libraries from this machine, using auditwheel, delocate or delvewheel",
    )
    add("--plat", metavar="TAG", help="the platform tag to aim for (auditwheel)")
    add("--only-plat", action=argparse.BooleanOptionalAction, help="add no other tag (auditwheel)")
    add("--strip", action=argparse.BooleanOptionalAction, help="strip symbols (auditwheel)")
    add("--require-archs", metavar="ARCHS", help="architectures that must be present (delocate)")
    add(
        "--bundler-arg",
        action="append",
        metavar="ARG",
        help="one more argument for the bundler, as in --bundler-arg=--lib-sdir=.vendor",
    )
