"""The documented cibuildwheel recipes, read by cibuildwheel and run as it runs them."""

import os
import re
import sys

import pytest

from support.commands import ROOT, SCRIPTS, run

ON_PATH = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
needs_cibuildwheel = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs cibuildwheel 4")


def documented(document, fragment):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / document).read_text(), re.S)
    return next(block for block in blocks if fragment in block)


def parsed_by_cibuildwheel(project, text, platform="linux"):
    from cibuildwheel.options import CommandLineArguments, Options

    project.mkdir(exist_ok=True)
    (project / "pyproject.toml").write_text(text)
    arguments = CommandLineArguments.defaults()
    arguments.package_dir = project
    return Options(platform, arguments, env={}).build_options(None)


def shell(template, cwd, status=0, env=ON_PATH, **placeholders):
    from cibuildwheel.util.helpers import prepare_command

    run("sh", "-c", prepare_command(template, **placeholders), cwd=cwd, env=env, status=status)


def project_with_wheelfix(project):
    (project / "tools").mkdir(parents=True)
    (project / "tools/wheelfix").symlink_to(ROOT)
    return project


def run_before_all(options, project, home):
    """This interpreter stands in for the container's."""
    command = re.sub(r"/opt/python/[\w-]+/bin/python", sys.executable, options.before_all)
    shell(command, project, env=ON_PATH | {"HOME": str(home)}, project=project)
