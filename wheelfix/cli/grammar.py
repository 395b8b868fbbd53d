"""The command line's grammar. An option that is not given stays out of the namespace."""

import argparse
from collections.abc import Sequence
from typing import Any

from wheelfix import __version__

Flags = dict[str, Any]  # by the name of their field in `Options`, where they have one

_EPILOG = "Exit status: 0 if no error remains, 1 if errors remain, 2 for bad usage or input."
_PYTHON_HELP = "the environment's interpreter or folder (default: the active environment)"


def parse(argv: Sequence[str] | None) -> Flags:
    """The flags that were given. Bad usage ends the program, with status 2."""
    parser = _parser()
    # argparse takes only one run of positionals, and people write `a.whl -w out b.whl`.
    namespace, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return vars(namespace) | {"targets": [*namespace.targets, *rest]}


def _parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="wheelfix",
        description="Make the native libraries in a Python wheel load.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"wheelfix {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_EPILOG,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    why = command("why", "go from an error in an environment to its cause, and the command to run")
    why.epilog = "Exit status: 1 if a fault was found, 0 if none, 2 for bad usage or input."
    why.add_argument(
        "targets",
        nargs="+",
        metavar="QUESTION",
        help="an error message, - for standard input, an import name, a library or a path",
    )
    why.add_argument("--python", metavar="PATH", help=_PYTHON_HELP)
    why.add_argument("--format", choices=["text", "json"], default="text")

    repair = command("repair", "mend wheels or installed distributions, and verify the result")
    _add_common(repair, ["text", "json", "github"])
    _add_writing(repair)
    _add_load_test(repair)
    _add_bundle(repair)

    check = command("check", "report what is wrong, and change nothing")
    _add_common(check, ["text", "json", "github"])
    _add_load_test(check)

    show = command("show", "show who needs what, where it resolves, and why")
    _add_common(show, ["text", "json", "github", "mermaid"])

    explain = command("explain", "say what a finding means, and how to put the build right")
    explain.add_argument("targets", nargs="*", default=[], metavar="CODE", help="default: list all")

    hook = command("hook", "repair chosen distributions after each pip install")
    hook.add_argument("action", choices=["install", "uninstall", "status"])
    hook.add_argument(
        "targets", nargs="*", default=[], metavar="NAME", help="for install: what to watch"
    )
    hook.add_argument("--python", metavar="PATH", help=_PYTHON_HELP)
    return top


def _add_common(command: argparse.ArgumentParser, formats: list[str]) -> None:
    add = command.add_argument
    add(
        "targets",
        nargs="*",
        default=[],
        metavar="WHEEL",
        help="a wheel, a folder of them or a glob; with --installed, a name",
    )
    add("--installed", action="store_true", help="work on installed distributions")
    add("--python", metavar="PATH", help=_PYTHON_HELP)
    add("--strict", action=argparse.BooleanOptionalAction, help="fail on warnings too")
    add("--format", choices=formats, default="text")
    add(
        "--config",
        metavar="FILE",
        default=None,
        help="read [tool.wheelfix] from here, not ./pyproject.toml",
    )
    add("-j", "--jobs", type=int, metavar="N", help="packages at a time (default: one a core)")
    _add_verbosity(command)

    add = command.add_argument_group(
        "what no analysis can know (each can be repeated)"
    ).add_argument
    add("--exclude", action="append", metavar="GLOB", help="the user's system has this library")
    add(
        "--with",
        action="append",
        dest="siblings",
        metavar="PATH",
        help="a sibling wheel, a folder of them, or a site-packages",
    )
    add("--add-rpath", action="append", metavar="GLOB=RPATH", help="give these files this rpath")
    add("--keep-rpath", action="append", metavar="GLOB", help="never remove these rpaths")

    add = command.add_argument_group("accepting what is known").add_argument
    add(
        "--ignore",
        action="append",
        metavar="CODE[:GLOB]",
        help="neither fix nor fail on this finding, in the files that match",
    )
    add("--baseline", metavar="REPORT.json", help="fail only on what this JSON report lacks")


def _add_verbosity(command: argparse.ArgumentParser) -> None:
    group = command.add_mutually_exclusive_group()
    for level, summary in [
        ("quiet", "only errors and the summary"),
        ("verbose", "every file and step"),
    ]:
        group.add_argument(
            f"-{level[0]}",
            f"--{level}",
            action="store_const",
            dest="verbosity",
            const=level,
            default="normal",
            help=summary,
        )


def _add_writing(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("writing").add_argument
    add("-w", "--wheel-dir", metavar="DIR", help="write here, and leave the inputs as they are")
    add("--dry-run", action="store_true", help="show the plan with source diffs; write nothing")
    add(
        "--replace-signature",
        action=argparse.BooleanOptionalAction,
        help="let an ad-hoc signature replace a Developer ID",
    )


def _add_load_test(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("load test (runs the package's code)").add_argument
    add("--load-test", action="store_true", help="load each entry point beside --python's packages")
    add("--test-command", metavar="CMD", help="also run this shell command there")
    add("--load-timeout", type=float, metavar="SECONDS", help="for each process (default: 120)")


def _add_bundle(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("bundling").add_argument
    add(
        "--bundle",
        action="store_true",
        help="copy in external libraries with auditwheel, delocate or delvewheel",
    )
    add("--plat", metavar="TAG", help="for auditwheel")
    add("--only-plat", action=argparse.BooleanOptionalAction, help="for auditwheel")
    add("--strip", action=argparse.BooleanOptionalAction, help="for auditwheel")
    add("--require-archs", metavar="ARCHS", help="for delocate")
