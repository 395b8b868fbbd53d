"""What GitHub's runner shows of a large report."""

import re

import pytest
from support import wheels
from support.commands import cli
from support.siblings import user


@pytest.fixture
def many(build):
    """Forty wheels with a hundred warnings each, and last of all one with an error."""
    unlisted = {f"pkg/{'$' * 200}{number}": b"" for number in range(100)}
    for number in range(40):
        wheel = build({}, name=f"noisy{number}")
        wheels.write_zip(wheel, wheels.members(wheel) | unlisted)
    return build(user(), name="worst").parent


def test_annotations(many):
    output = cli("check", "--format=github", many, status=1).stdout
    commands = re.findall(r"^::(\w+) .*?::(.*)", output, re.M)
    assert [level for level, _ in commands] == ["error", *["warning"] * 10]
    assert "3991 more" in commands[-1][1]


@pytest.mark.parametrize("used", [0, (1 << 20) - 3000])
def test_summary_of_a_step(many, tmp_path, used):
    summary = tmp_path / "summary.md"
    summary.write_text("\n" * used)
    cli("check", "--format=github", many, env={"GITHUB_STEP_SUMMARY": str(summary)}, status=1)
    assert summary.stat().st_size <= 1 << 20
    text = summary.read_text()
    headings = re.findall(r"^### .*", text, re.M)
    assert "worst" in headings[0]
    counted = re.findall(r"(\d+) more packages", text)
    assert len(headings) + sum(map(int, counted)) == 41
