"""Repairing one package as a wheel, or where it is installed."""

import sys

import pytest

from support import wheels
from support.commands import repair

in_both_modes = pytest.mark.parametrize("is_installed", [False, True], ids=["wheel", "installed"])


def repair_into(site, wheel, is_installed, **options):
    """Repair the package `pkg`, leave the result in `site`, and return the report."""
    if is_installed:
        wheels.unpack(wheel, site)
        report = repair("pkg", installed=True, path=[site], python=sys.executable, **options)
    else:
        report = repair(wheel, **options)
        wheels.unpack(wheel, site)
    assert not report.error
    assert all(each.code != "repair-failed" for each in report.findings), report.findings
    return report
