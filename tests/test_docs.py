"""The reference pages cover what the code has."""

import re

from support.commands import ROOT, cli

from wheelfix import config
from wheelfix.findings import Code


def test_every_finding_code_is_explained():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.M)
    assert sorted(listed) == sorted(code.value for code in Code)


def test_every_option_and_key_is_listed():
    page = (ROOT / "docs/reference.md").read_text()
    flags = set(re.findall(r"(?<![\w-])--(?!no-|help)[a-z-]+", cli("repair", "--help").stdout))
    assert [flag for flag in flags if f"`{flag}" not in page and f" {flag}" not in page] == []
    assert [key for key in config._KEYS if f"`{key}`" not in page] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)
