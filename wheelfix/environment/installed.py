"""A Python environment: the projects that its interpreter can import, and their files."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

from wheelfix import paths
from wheelfix.environment.distribution import Distribution
from wheelfix.environment.siblings import Sibling, read_host_file
from wheelfix.errors import InputError
from wheelfix.findings import listing
from wheelfix.package import dist_info
from wheelfix.package.interpreter import Interpreter
from wheelfix.package.metadata import Metadata, allows, required_name
from wheelfix.package.site import module_name
from wheelfix.package.unlisted import Unlisted, has_module, importable_in, top_level_of
from wheelfix.platforms.base import Platform
from wheelfix.resolve.surroundings import ThisMachine

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet


class InstalledFile(NamedTuple):
    """A file of a project."""

    project: str
    name: str  # as RECORD lists it
    location: Path


class Environment:
    """All that one interpreter can import. A look-up may fill a cache, but changes no answer.

    A project is either a distribution, or native code that has no metadata, such as a build tree.
    The latter is named by its absolute path, which cannot be taken for a distribution's name.
    """

    def __init__(
        self, interpreter: Interpreter, mentioned: Mapping[str, Unlisted] | None = None
    ) -> None:
        self.interpreter = interpreter
        self.distributions: dict[str, Distribution] = {}  # of two with one name, the first
        for site in interpreter.sites:
            for name in site.dist_infos:
                self.distributions.setdefault(name, Distribution(name, site, interpreter.platform))
        self.file_at = functools.cache(read_host_file)
        self._sites = {site.path: site for site in interpreter.sites}
        self._mentioned = mentioned or {}  # the owner of each file that `including` was given
        self._tree = functools.cache(self._read_tree)
        self._machines: dict[str, ThisMachine] = {}  # by loader

    def __getitem__(self, project: str) -> Distribution | Unlisted:
        return self.distributions.get(project) or self._tree(Path(project))

    def including(self, locations: Iterable[Path]) -> "Environment":
        """Return the environment with the code at these paths too, as a traceback may name them."""
        mentioned = {}
        for location in map(_real, locations):
            if tree := self._unlisted_owner(location):
                mentioned[tree.name_of(location)] = tree
        return Environment(self.interpreter, mentioned) if mentioned else self

    # The machine

    @cached_property
    def site_siblings(self) -> list[Sibling]:
        """The libraries of each site-packages."""
        return [Sibling.of_site(site) for site in self.interpreter.sites]

    def machine_for(self, platform: Platform) -> ThisMachine | None:
        """Return this machine, unless the platform is not the interpreter's or has no host."""
        if not self.interpreter.is_here:
            return None
        program = self.file_at(str(self.interpreter.program))
        python_binary = next(filter(platform.runs, program.binaries), None) if program else None
        if python_binary is None:
            return None
        if platform.loader.name not in self._machines:
            host = platform.host(self.interpreter, python_binary)
            if host is None:
                return None
            self._machines[platform.loader.name] = ThisMachine(host, self.file_at)
        return self._machines[platform.loader.name]

    # What to check

    def audited(self) -> list[str]:
        """Return all that is installed, or with --path all that those folders hold."""
        given = self.interpreter.given
        projects = []
        for name, distribution in self.distributions.items():
            if not given or distribution.site in given:
                projects.append(name)
        for folder in given or self.interpreter.folders:
            if given or folder not in self.interpreter.site_packages:
                projects += (tree.name for tree in self._unlisted_in(folder))
        return list(dict.fromkeys(projects))

    def hiding(self, name: str) -> list[str]:
        """Return the native code with no metadata that Python imports in a distribution's place."""
        distribution = self.distributions.get(canonicalize_name(name))
        if distribution is None:
            return []
        folders = self.interpreter.folders
        tops = {file.partition("/")[0] for file in distribution.names}
        found = []
        for folder in folders[: folders.index(distribution.site)]:
            for tree in self._unlisted_in(folder):
                if tree.name not in self.distributions and Path(tree.name).name in tops:
                    found.append(tree.name)
        return found

    def unlisted(self, target: str) -> Unlisted | None:
        """Return the files of an editable install, or of a path or a module with no metadata."""
        if distribution := self.distributions.get(canonicalize_name(target)):
            return distribution.editable
        if target in self._known_trees:
            return self._known_trees[target]
        if os.path.basename(target) != target and os.path.exists(target):
            return self._unlisted_at(_real(Path(target)))
        for folder in self.interpreter.given or self._import_path:
            for tree in self._unlisted_in(folder, target):
                if tree.name not in self.distributions:
                    return tree
        return None

    def dist_infos_of(self, name: str) -> Sequence[Path]:
        """Return a project's .dist-info folders in the site that Python would import it from.

        Raises `InputError` if it has none.
        """
        project = canonicalize_name(name)
        sites = self.interpreter.sites
        by_site = [site.dist_infos[project] for site in sites if project in site.dist_infos]
        for folders in by_site:
            if folders is by_site[-1] or not all(map(dist_info.is_abandoned, folders)):
                return folders
        if self._legacy_install_of(project):
            raise InputError(
                "it is a legacy or editable install, with no RECORD of its files",
                "Install it from a wheel.",
            )
        tip = "Pass --python PATH for another environment."
        if owners := self._importable_as(name):
            tip = f"That is an import name of {listing(owners)}, which is the name to give."
        raise InputError(f"it is not installed in {self.interpreter.prefix}", tip)

    # Versions and requirements, which are read and never resolved

    def version_of(self, project: str) -> str:
        """Return the installed version, or an empty string if there is none."""
        distribution = self.distributions.get(project)
        return distribution.version if distribution else ""

    def in_site(self, site: Path) -> list[Distribution]:
        """List the distributions that are installed in one folder."""
        return [each for each in self.distributions.values() if each.site == site]

    def declared_versions(self, project: str) -> dict[str, "SpecifierSet"]:
        """Map each distribution that itself requires a project to the versions that it allows."""
        declared: dict[str, SpecifierSet] = {}
        for site in self._sites:
            for distribution in sorted(self.in_site(site), key=lambda each: each.name):
                name, metadata = distribution.name, distribution.metadata
                if project.partition("-")[0].encode() not in metadata.document.lower():
                    continue  # parsing every package's requirements is slow
                for each in metadata.requirements_in_force(self.interpreter.latest_patch):
                    if required_name(each) == project and not each.url:
                        declared[name] = each.specifier & declared.get(name, "")
        return declared

    @cached_property
    def requirements(self) -> dict[str, list["Requirement"]]:
        """What each distribution requires. With `a[fast]`, that is also what the extra requires."""
        python = self.interpreter.latest_patch
        found = {}
        for name, distribution in self.distributions.items():
            found[name] = list(distribution.metadata.requirements_in_force(python))
            for each in found[name]:
                if other := self.distributions.get(required_name(each)):
                    for extra in sorted(each.extras):
                        added = other.metadata.requirements_in_force(python, extra)
                        known = [*found[name], *other.metadata.requirements_in_force(python)]
                        found[name] += [new for new in added if new not in known]
        return found

    def unmet_requirements(self, project: str) -> Iterator["Requirement"]:
        """Yield each requirement of a distribution that is absent, or at another version."""
        distribution = self.distributions.get(project)
        python = self.interpreter.latest_patch
        for each in distribution.metadata.requirements_in_force(python) if distribution else ():
            other = self.distributions.get(required_name(each))
            if other is None and self._legacy_install_of(required_name(each)):
                continue
            if other is None or not allows(each.specifier, other.version):
                yield each

    def _legacy_install_of(self, project: str) -> bool:
        """Say whether a project has an .egg-info or an .egg-link, in place of a .dist-info."""
        eggs = (egg for site in self._sites for egg in site.glob("*.egg-*"))
        return any(canonicalize_name(egg.stem.partition("-")[0]) == project for egg in eggs)

    def reached_from(self, projects: Iterable[str], avoiding: Collection[str] = ()) -> set[str]:
        """Return the installed ones among some projects and all that they require, in turn."""
        reached: set[str] = set()
        pending = list(projects)
        while pending:
            name = pending.pop()
            if name in self.distributions and name not in reached and name not in avoiding:
                reached.add(name)
                pending += map(required_name, self.requirements[name])
        return reached

    # Which projects have something

    @cached_property
    def projects(self) -> list[str]:
        """The distributions, and then whatever other native code Python can import from here."""
        projects = sorted(self.distributions)
        for folder in self._import_path:
            projects += (tree.name for tree in self._unlisted_in(folder))
        return list(dict.fromkeys([*projects, *self._known_trees]))

    @cached_property
    def libraries(self) -> list[InstalledFile]:
        """Every file of a project that is named like a library."""
        found = []
        for project in self.projects:
            for name in sorted(filter(paths.looks_like_library, self[project].names)):
                found.append(InstalledFile(project, name, self[project].location_of(name)))
        return found

    def name_in_record(self, location: Path) -> str | None:
        """Return what a RECORD would call a path, if it is in the environment or is native code."""
        location = _real(location)
        if tree := self._unlisted_owner(location):
            return tree.name_of(location)
        names = self._names_in_sites(location)
        listed = [name for site, name in names.items() if self._is_listed(site, name)]
        return next(iter([*listed, *names.values()]), None) or self._name_elsewhere(location)

    def _name_elsewhere(self, location: Path) -> str | None:
        """Recognise a file of a --path by its end, in a log from where that folder was deployed."""
        ends = [Path(*location.parts[start:]) for start in range(1, len(location.parts))]
        for folder in self.interpreter.given if not os.path.exists(location) else ():
            for end in ends:
                if os.path.isfile(folder / end):
                    return end.as_posix()
        return None

    def projects_named(self, word: str) -> list[str]:
        """Return the distribution of this name, if it is installed."""
        project = canonicalize_name(word)
        return [project] if project in self.distributions else []

    def projects_with_file(self, name: str) -> list[str]:
        """Return the projects that list a file below site-packages, or have files in a folder."""
        if name in self._mentioned:
            return [self._mentioned[name].name]
        owners = []
        for site in self.interpreter.sites:
            owners += site.owners_of(name)
        return owners or self._importable_as(name.rstrip("/"))

    def projects_with_module(self, module: str) -> list[str]:
        """Return the projects that have a module such as `a.b.c`, or else `a.b`, or else `a`.

        Failing that, the name is taken for an extension module's, in whichever package.
        """
        parts = module.split(".")
        unlisted: list[str] = []
        for folder in self._import_path:
            unlisted += (tree.name for tree in self._unlisted_in(folder, module))
            if folder in self._sites and self._sites[folder].importable_as(parts[0]):
                break  # that distribution hides whatever the later folders have
        while parts:
            stem = "/".join(parts)
            if owners := self._importable_as(stem):
                owners.sort(key=lambda project: f"{stem}/__init__.py" not in self[project].names)
                return list(dict.fromkeys([*unlisted, *owners]))
            parts.pop()
        if unlisted:
            return unlisted
        owners = [each.project for each in self.libraries if f"/{module}." in f"/{each.name}"]
        return list(dict.fromkeys(owners))

    def has_module(self, top_level: str) -> bool:
        """Say whether there is anything to import by a name such as `psycopg_binary`."""
        return top_level in self._top_level_names

    @cached_property
    def _top_level_names(self) -> set[str]:
        names = {name for tree in self._known_trees.values() for name in tree.modules}
        for folder in self.interpreter.folders:
            with suppress(OSError):
                names.update(map(module_name, os.listdir(folder)))
        return names

    def owner_of_module(self, module: str) -> str:
        """Return the distribution that has a module, or the nearest package above it.

        A namespace package such as `google` is nobody's.
        """
        parts = module.split(".")
        owners = self._importable_as(parts[0]) if parts[0] else []
        while parts:
            stem = "/".join(parts)
            for project in owners:
                starts = (f"{stem}.", f"{stem}/__init__.")
                if any(name.startswith(starts) for name in self[project].names):
                    return project
            parts.pop()
        return ""

    def read(self, project: str, file: str) -> bytes:
        """Return the content of a project's file, which is empty if the file has gone."""
        try:
            return self[project].location_of(file).read_bytes() if project else b""
        except (OSError, ValueError):
            return b""

    def sources_with(self, project: str, text: str) -> Iterator[str]:
        """Yield each source file of a project that contains the text."""
        for file in self[project].names:
            if file.endswith(".py") and text.encode(errors="replace") in self.read(project, file):
                yield file

    def projects_with_library(self, filenames: Collection[str]) -> list[str]:
        """Return the projects that have a library of one of these names, or depend on one."""
        wanted = set(map(paths.name_key, filenames))
        owners = []
        for library in self.libraries:
            names = [library.name]
            if node := self.file_at(str(library.location)):
                for binary in node.binaries:
                    names += (dependency.name for dependency in binary.dependencies)
            if any(paths.name_key(paths.basename(name)) in wanted for name in names):
                owners.append(library.project)
        return list(dict.fromkeys(owners))

    def _importable_as(self, top_level: str) -> list[str]:
        """Return the distributions that have a package or a module of this name."""
        owners = []
        for site in self.interpreter.sites:
            owners += site.importable_as(top_level)
        for name, distribution in self.distributions.items():
            if distribution.editable and top_level in distribution.editable.modules:
                owners.append(name)
        return list(dict.fromkeys(owners))

    def _names_in_sites(self, location: Path) -> dict[Path, str]:
        """Map each site-packages whose RECORDs could list a path to the name that they'd use."""
        sites = [site for site in self._sites if location.is_relative_to(site)]
        if not sites and location.is_relative_to(self.interpreter.prefix):
            sites = [site for site in self._sites if site not in self.interpreter.outside]
        return {site: Path(os.path.relpath(location, site)).as_posix() for site in sites}

    def _is_listed(self, site: Path, name: str) -> bool:
        """Say whether a file or a folder belongs to an ordinary distribution that Python uses."""
        owners = self._sites[site].owners_of(name) or self._sites[site].importable_as(name)
        distributions = [self.distributions[owner] for owner in owners]
        return any(each.site == site and not each.editable for each in distributions)

    # Code that no RECORD lists

    @cached_property
    def _import_path(self) -> list[Path]:
        """The folders that `python -c` would import from here, in its order."""
        folders = list(self.interpreter.folders)
        if not os.environ.get("PYTHONSAFEPATH"):
            with suppress(OSError):  # the working directory may have been deleted
                folders.insert(0, Path.cwd())
        return list(dict.fromkeys(folders))

    @cached_property
    def _known_trees(self) -> dict[str, Unlisted]:
        """The editable installs and the code that `including` was given, by project."""
        editables = [each.editable for each in self.distributions.values() if each.editable]
        return {tree.name: tree for tree in (*editables, *self._mentioned.values())}

    def _unlisted_in(self, folder: Path, module: str | None = None) -> Iterator[Unlisted]:
        """Yield the native code in a folder of `sys.path`: all of it, or that of one name."""
        if module is not None:
            name = module.partition(".")[0]
            # Any folder could be a namespace package, even /lib. Only a module in it shows that.
            is_one = folder in self.interpreter.given or has_module(folder, module)
            found = importable_in(folder, [name] if is_one else [])
            tops = [top for top in found if module_name(top.name) == name]
        elif folder in self.interpreter.given:
            # All that a folder of --path holds was installed, namespace packages included.
            tops = list(importable_in(folder, os.listdir(folder)))
        else:
            tops = list(importable_in(folder))
        site = self._sites.get(folder)
        for top in tops:
            if top.suffix == ".py" or (site and top.name in site.top_level_names):
                continue
            if tree := self._unlisted_at(top):
                yield tree

    def _unlisted_owner(self, location: Path) -> Unlisted | None:
        """Return the native code that a path is part of, unless an ordinary distribution has it."""
        if location in (self.interpreter.prefix, *self.interpreter.site_packages):
            return None
        is_code = location.suffix == ".py" or paths.looks_like_library(location.name)
        if not os.path.isdir(location) and not (is_code and os.path.isfile(location)):
            return None
        names = self._names_in_sites(location)
        if any(self._is_listed(site, name) for site, name in names.items()):
            return None
        return self._unlisted_at(location)

    def _unlisted_at(self, location: Path) -> Unlisted | None:
        """Return the editable install that has a path, or else its package if that is native."""
        for tree in self._known_trees.values():
            if tree.has(location):
                return tree
        tree = self._tree(top_level_of(location))
        return tree if tree.is_native else None

    def _read_tree(self, top: Path) -> Unlisted:
        metadata = Metadata.for_platform(str(top), self.interpreter.platform)
        return Unlisted(metadata, top.parent, [top], [module_name(top.name)])


def _real(location: Path) -> Path:
    """Resolve the folders of a path, but not a file's own link, which may lead to uv's cache."""
    if location.name in ("", ".."):
        return location.resolve()
    return Path(os.path.realpath(location.parent), location.name)
