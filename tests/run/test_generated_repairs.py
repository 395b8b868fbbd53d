"""Random packages that work print the same after a repair. With `-s`, this prints the tally."""

import shutil
from collections import Counter

from support import surroundings, wheels
from support.commands import linux_only
from support.modes import repair_into


def works(observed):
    """Say whether every load succeeded, or failed for want of what most machines lack."""
    return all(
        failure.startswith(surroundings.EXPECTED_TO_BE_ABSENT) for failure in observed["failures"]
    )


@linux_only
def test_package_that_works_prints_the_same_after_a_repair(request, tmp_path):
    outside, site = tmp_path / "outside", tmp_path / "site"
    outside.mkdir()
    surroundings.fill(outside)
    tally = Counter()
    harmed = {}
    for seed in range(request.config.getoption("--packages")):
        scene = surroundings.generate(seed, outside)
        wheel = scene.build(tmp_path / "dist")
        before = surroundings.observe(wheels.unpack(wheel, site))

        place = outside if scene.is_mounted else outside.rename(tmp_path / "unmounted")
        report = repair_into(site, wheel, scene.is_installed, exclude=scene.exclude)
        place.rename(outside)

        after = surroundings.observe(site) if report.outcome == "repaired" else before
        mode = "installed" if scene.is_installed else "wheel"
        tally[mode, "works" if works(before) else "fails", report.outcome] += 1
        if works(before) and after != before:
            harmed[seed] = f"{scene}\n\nBefore: {before}\nAfter: {after}"
        shutil.rmtree(site)

    print(*(f"{' '.join(key)}: {count}" for key, count in sorted(tally.items())), sep="\n")
    assert not harmed, f"{len(harmed)} seeds: {list(harmed)}\n\n{min(harmed.values(), key=len)}"
    assert tally["wheel", "works", "repaired"]
    assert tally["installed", "works", "repaired"]
