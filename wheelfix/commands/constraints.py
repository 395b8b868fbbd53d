"""What an installer has to be told, so that it breaks no installed requirement.

pip and uv respect only the requirements of the projects that a command names. Asked for a newer
pandas, they upgrade NumPy past the pin of any other package.
"""

from collections.abc import Collection, Iterator

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from wheelfix.actions import Wanted
from wheelfix.commands.model import NoSafeCommand, requirement
from wheelfix.environment.distribution import Distribution
from wheelfix.environment.installed import Environment
from wheelfix.package.metadata import allows, required_name


def required_of(project: str, installed: Environment) -> Iterator[tuple[str, SpecifierSet]]:
    """Yield each other distribution that needs a project, and the versions that it allows."""
    for name, requirements in installed.requirements.items():
        for each in requirements:
            if required_name(each) == project != name:
                yield name, each.specifier


def narrowed(wanted: Wanted, installed: Environment, ignored: Collection[str]) -> SpecifierSet:
    """Return the wanted versions that every distribution allows, but for the `ignored` ones."""
    requirement(*wanted)
    versions = SpecifierSet(wanted.specifier)
    for name, specifier in required_of(wanted.project, installed):
        if name in ignored:
            continue
        required = requirement(wanted.project, specifier)
        if (versions & specifier).is_unsatisfiable():
            raise NoSafeCommand(
                f"{name} requires {required}, which rules out "
                f"{wanted.project}{_shortest(versions)}."
            )
        versions &= specifier
    if any("+" in each.version and each.operator != "!=" for each in versions):
        raise NoSafeCommand(f"{wanted.project}{_shortest(versions)} is only on its own index.")
    return _shortest(versions)


def _shortest(versions: SpecifierSet) -> SpecifierSet:
    """Drop the bounds that others imply: `>=1,>=1.5,<2` gives `>=1.5,<2`."""
    pins = [each for each in versions if each.operator in ("==", "===") and "*" not in each.version]
    if pins:
        strictest = max(pins, key=lambda pin: (pin.operator == "===", "+" in pin.version))
        return SpecifierSet(str(strictest))
    lower = [each for each in versions if each.operator in (">", ">=")]
    upper = [each for each in versions if each.operator in ("<", "<=")]
    kept = {each for each in versions if each not in lower + upper}
    if lower:
        kept.add(max(lower, key=lambda each: (Version(each.version), each.operator == ">")))
    if upper:
        kept.add(min(upper, key=lambda each: (Version(each.version), each.operator == "<=")))
    return SpecifierSet(",".join(sorted(map(str, kept))))


def guards(
    installed: Environment, changing: Collection[str], keeping: Collection[str]
) -> dict[str, SpecifierSet]:
    """Return what else to name in a command, so that the installer sees every version bound.

    That is each distribution which bounds another's version, since nothing tells what a new
    version will require. One whose requirements are broken already is left out, or the installer
    would try to mend those too. The bounds that it still meets are named in its place.
    """
    bounds = {}
    broken = set()
    required: set[str] = set()
    for name, requirements in installed.requirements.items():
        others = [each for each in requirements if required_name(each) not in changing]
        bounds[name] = [each for each in others if each.specifier and _is_met(each, installed)]
        required.update(map(required_name, others))
        if not all(_is_met(each, installed) for each in others):
            broken.add(name)

    can_be_named = installed.reached_from(changing)  # the installer looks at these anyway
    for name in installed.distributions:
        if installed.reached_from([name], avoiding=changing).isdisjoint(broken):
            can_be_named.add(name)

    named: dict[str, SpecifierSet] = {}
    for name, distribution in installed.distributions.items():
        if name in changing:
            continue
        if name not in can_be_named:
            for bound in bounds[name]:
                if (project := required_name(bound)) in can_be_named:
                    requirement(project, bound.specifier)
                    named[project] = bound.specifier & named.get(project, "")
        # What an index has under the name of a special build is another, or a stranger's package.
        elif name in keeping or distribution.is_direct or distribution.label:
            named[name] = _pin(distribution)
        # What another package requires has to be free to move along with that.
        elif bounds[name]:
            named.setdefault(name, SpecifierSet())
            if name not in required:
                named[name] = _pin(distribution)
    return {name: _shortest(named[name]) for name in sorted(named)}


def _is_met(wanted: Requirement, installed: Environment) -> bool:
    """Say whether an installer would be content with what is installed."""
    distribution = installed.distributions.get(required_name(wanted))
    if distribution is None or wanted.url:
        return False
    return allows(wanted.specifier, distribution.version)


def _pin(distribution: Distribution) -> SpecifierSet:
    """Return the specifier for its version. One that is not valid cannot be asked for."""
    try:
        return SpecifierSet(f"=={distribution.version}")
    except InvalidSpecifier:
        return SpecifierSet()
