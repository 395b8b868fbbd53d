"""The reference pages cover what the code has."""

import re

import findings_page
from support.commands import ROOT, cli

from wheelfix.cli import config


def test_page_of_findings_is_what_the_registry_says():
    assert findings_page.PAGE.read_text() == findings_page.render(), "run scripts/findings_page.py"


def test_every_option_and_key_is_listed():
    page = (ROOT / "docs/reference.md").read_text()
    flags = set(re.findall(r"(?<![\w-])--(?!no-|help)[a-z-]+", cli("repair", "--help").stdout))
    assert [flag for flag in flags if f"`{flag}" not in page and f" {flag}" not in page] == []
    assert [key for key in config._KEYS if f"`{key}`" not in page] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page, link)
