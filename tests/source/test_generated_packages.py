"""Random packages, judged by the real interpreter. With `-s`, this prints the tally.

An import that fails is red or a stated assumption, and never silently green. That the ordinary
spellings are red is shown by test_ways_to_load.py.
"""

import ast
import dataclasses
import random
import re
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest
from support import wine
from support.commands import check, codes, linux_only, messages, repair
from support.packages import SOUND, Package, generate, import_package
from support.toolchain import LINUX
from support.windows import AMD64

from wheelfix import Report

COMMENTS = [
    "never chmod this",
    "ctypes.CDLL('{path}', mode=ctypes.RTLD_GLOBAL)",
    'cdll.LoadLibrary("{file}")',
    "os.add_dll_directory(os.path.join(os.path.dirname(__file__), 'deps'))",
    "sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_LAZY)",
    "{file} is optional, and so is the rest of os.listdir(here)",
    "try: import pkg._ext",
    "except ImportError: raise",
    'it\'s an open quote, """ and an open bracket ( \\',
    "naïve dlopen of {file}",
]


class Case(NamedTuple):
    seed: int
    package: Package
    process: subprocess.CompletedProcess
    report: Report

    @property
    def outcome(self):
        return "fails" if self.process.returncode else "imports"

    @property
    def verdict(self):
        if self.report.exit_code:
            return "red"
        return "green with an assumption" if self.report.assumptions else "bare green"


@pytest.fixture(
    scope="module",
    params=[pytest.param(LINUX, marks=linux_only, id="linux"), pytest.param(AMD64, id="windows")],
)
def cases(request, tmp_path_factory):
    target = request.param
    count = request.config.getoption("--packages")
    if target is AMD64:
        wine.home()
        count = request.config.getoption("--windows-packages")
    folder = tmp_path_factory.mktemp("generated")
    found = []
    for seed in range(count):
        package = generate(seed, target)
        wheel = package.build(folder)
        report = check(wheel)
        assert report.outcome == "checked", f"seed {seed}: {report.error}\n{package}"
        found.append(Case(seed, package, import_package(wheel, target), report))
    return found


def assert_none(failures):
    """Fail with every seed, and the shortest package in full. A failure is a case and a text."""
    if failures:
        seeds = [case.seed for case, _ in failures]
        case, text = min(failures, key=lambda failure: len(str(failure[0].package)))
        summary = f"{len(seeds)} packages, with the seeds {seeds}"
        pytest.fail(f"{summary}\n\nSeed {case.seed}:\n{case.package}\n\n{text}", pytrace=False)


def test_sample_has_imports_that_work_and_imports_that_fail(cases):
    tally = Counter((case.outcome, case.verdict) for case in cases)
    outcomes = Counter(case.outcome for case in cases)
    print(f"\n{len(cases)} packages for {cases[0].package.target}")
    for outcome in ["imports", "fails"]:
        verdicts = ["red", "green with an assumption", "bare green"]
        counts = ", ".join(f"{tally[outcome, verdict]} {verdict}" for verdict in verdicts)
        print(f"  {outcome}: {outcomes[outcome]} ({counts})")
    assert min(outcomes["imports"], outcomes["fails"]) >= len(cases) / 6


def test_import_fails_only_for_a_faulty_binary(cases, tmp_path):
    """This tests the generator: a slip in its Python would be blamed on wheelfix."""
    failures = []
    for case in cases:
        if case.outcome == "fails":
            wheel = case.package.without_faults().build(tmp_path)
            process = import_package(wheel, case.package.target)
            if process.returncode:
                failures.append((case, process.stderr))
    assert_none(failures)


def test_no_import_fails_while_check_is_green_with_no_assumption(cases):
    failures = []
    for case in cases:
        if (case.outcome, case.verdict) == ("fails", "bare green"):
            failures.append((case, f"{case.process.stderr}\n{case.report.findings}"))
    assert_none(failures)


def test_package_without_a_fault_is_green(cases):
    failures = []
    for case in cases:
        is_sound = set(case.package.states.values()) <= set(SOUND[case.package.target])
        if is_sound and case.verdict == "red":
            failures.append((case, case.report.findings))
    assert_none(failures)


def commented(text, package, rng):
    def comment():
        path = rng.choice(sorted(package.states))
        return "# " + rng.choice(COMMENTS).format(path=path, file=path.rpartition("/")[2])

    lines = [comment()]
    for line in text.splitlines():
        lines.append(f"{line}  {comment()}" if rng.random() < 0.4 else line)
        if rng.random() < 0.4:
            lines.append(" " * rng.choice([0, 4, 7]) + comment())
    return "\n".join(lines) + "\n"


def reformatted(text, package, rng):
    text = ast.unparse(ast.parse(text)) + "\n"
    if rng.random() < 0.5:
        text = re.sub(r"\b(ctypes|os|importlib)\.(?=\w+\()", r"\1 . ", text)
        text = re.sub(r"\b(CDLL|LoadLibrary|add_dll_directory|import_module)\(", "\\1 (\n", text)
    if rng.random() < 0.5:
        text = text.replace("    ", "\t")
    return text.replace("\n", rng.choice(["\n", "\r\n"]))


def statements(report):
    """Return what the report says, without diffs or the numbers of lines."""
    found = [dataclasses.replace(finding, diff="") for finding in report.findings]
    found += report.assumptions
    return report.exit_code, sorted(re.sub(r"\b\d+\b", "N", repr(each)) for each in found)


@pytest.mark.parametrize("rewrite", [commented, reformatted])
def test_comments_and_formatting_change_nothing(cases, rewrite, tmp_path):
    failures = []
    for case in cases:
        rng = random.Random(case.seed)
        texts = dict(case.package.texts)
        for path, text in case.package.texts.items():
            if path.endswith(".py"):
                texts[path] = rewrite(text, case.package, rng)
                assert ast.dump(ast.parse(texts[path])) == ast.dump(ast.parse(text)), case.seed
        package = dataclasses.replace(case.package, texts=texts)
        before, after = statements(case.report), statements(check(package.build(tmp_path)))
        if before != after:
            failures.append((case, f"Rewritten:\n{package}\n\nBefore: {before}\nAfter: {after}"))
    assert_none(failures)


def warnings_of(process):
    return set(re.findall(r"\w+Warning: could not load \S+", process.stderr))


def test_repair_does_no_harm_and_what_it_calls_fixed_imports(cases, tmp_path):
    failures = []
    tally = Counter()
    for case in cases:
        wheel = case.package.build(tmp_path)
        report = repair(wheel)
        if "repair-failed" in codes(report):
            failures.append((case, messages(report)))
        if report.outcome != "repaired":
            continue
        after = import_package(wheel, case.package.target)
        tally[case.outcome, "fails" if after.returncode else "imports"] += 1
        is_all_fixed = all(each.fixed for each in report.findings) and not report.assumptions
        if after.returncode and (case.outcome == "imports" or is_all_fixed):
            failures.append((case, f"{after.stderr}\n{report.findings}"))
        # A warning is due only where a library still does not load.
        is_broken = not all(each.fixed for each in report.findings) or report.assumptions
        if warnings_of(after) - warnings_of(case.process) and not is_broken:
            failures.append((case, after.stderr))
    print(f"\nrepaired, as (before, after): {dict(tally)}")
    assert_none(failures)
    assert tally["fails", "imports"]
