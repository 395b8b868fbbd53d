"""What is known about special builds: where they come from, and which are large downloads."""

import re
from collections.abc import Collection, Iterator

from wheelfix.commands.model import NoSafeCommand
from wheelfix.environment.distribution import Distribution
from wheelfix.environment.installed import Environment
from wheelfix.package.metadata import ACCELERATOR_LABEL

# The index that has a project's builds with a label, such as 2.5.1+cpu.
_LABELLED_INDEXES = dict.fromkeys(
    ["torch", "torchaudio", "torchvision"], "https://download.pytorch.org/whl/{label}"
)
# On Linux, the default index has the CUDA build of these.
_CUDA_BY_DEFAULT = ("torch",)
_LARGE_BYTES = 500_000_000


def index_of(distribution: Distribution) -> str:
    """Return the index that has a release with a label. The default index takes no such version."""
    template = _LABELLED_INDEXES.get(distribution.name)
    if template and ACCELERATOR_LABEL.fullmatch(distribution.label):
        return template.format(label=distribution.label)
    raise NoSafeCommand(
        f"{distribution.name} {distribution.version} is only on the index that it came from, "
        "and nothing records which that was. Install it again from there."
    )


def notes_on_new_versions(
    installed: Environment, changing: Collection[str], held: Collection[str]
) -> Iterator[str]:
    """Warn of the large or different builds that come with other versions of some projects."""
    following = installed.reached_from(changing, avoiding=held).difference(changing)
    for name in [*changing, *sorted(following)]:
        old = installed.distributions.get(name)
        if name in _CUDA_BY_DEFAULT and installed.interpreter.platform.startswith("linux"):
            verb = "fetches" if name in changing else "may fetch"
            yield (
                f"From the default index this {verb} the CUDA build of {name}, a download of "
                f"several GB. {_LABELLED_INDEXES[name].format(label='cpu')} has the CPU build."
            )
        elif old and name in changing:
            yield from notes_on_size(old)
        if old and old.label:
            yield f"This gives up the {old.label} build of {name}, which the default index lacks."


def notes_on_size(distribution: Distribution) -> Iterator[str]:
    """Warn if a project that will be fetched again is large, going by what is installed."""
    sizes = (row.size for row in distribution.payload.values())
    total = sum(int(size) for size in sizes if re.fullmatch("[0-9]{1,15}", size))
    if total >= _LARGE_BYTES:
        yield f"This is a large download: {distribution.name} takes {total / 1e9:.1f} GB installed."
