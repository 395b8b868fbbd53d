"""What a check for `--plat` or `--python-version` adds to the report on a package."""

from wheelfix.codes import Code
from wheelfix.faults import Effect, Fault
from wheelfix.findings import listing
from wheelfix.package.contents import Contents
from wheelfix.platforms.deployment import Deployment
from wheelfix.rules.system import imports_of
from wheelfix.run.plan import Plan
from wheelfix.severity.usage import Usage


def foreign_wheel(contents: Contents, deployment: Deployment, is_installed: bool) -> list[Fault]:
    """Return the fault of a package whose tags do not suit the target, if that matters."""
    tags = listing(sorted(map(str, contents.metadata.tags)), most=2)
    if not is_installed:
        message = f"It is a wheel for {tags}, which no installer takes for {deployment}."
    elif contents.binaries:
        message = f"It was installed from a wheel for {tags}, and the target is {deployment}."
    else:
        return []
    advice = "Give pip the target's --platform and --python-version, with --only-binary=:all:."
    return [Fault(Code.FOREIGN_WHEEL, Effect.FAILS, "", message, advice)]


def oldest_glibc(plan: Plan) -> str | None:
    """Return the oldest glibc on which all the package's required files load, such as `2.28`."""
    if plan.before is None or plan.after is None or not plan.after.platform.is_target:
        return None
    resolution = plan.after
    minimums = []
    for node, binary in resolution.binaries():
        imports = imports_of(resolution, node, binary)
        if minimum := resolution.platform.minimum_glibc(binary, imports):
            minimums.append((minimum.release, node.path))

    usage = Usage((), (), plan.before, plan.after)
    for release, path in sorted(minimums, reverse=True):
        if not usage.why_optional(path):
            return "{}.{}".format(*release)
    return None
