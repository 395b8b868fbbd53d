"""Linking small ELF files quickly, and asking a real loader about them."""

import subprocess

from support.commands import run

NAMES = [f"lib{letter}.so" for letter in "abdef"]

# Prints the loader's error, or the files in load order and the file that each name now stands for.
PROBE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    struct link_map *map;
    void *handle = dlopen(words[1], RTLD_NOW);
    if (!handle) return puts(dlerror()), 1;
    for (dlinfo(handle, RTLD_DI_LINKMAP, &map); map; map = map->l_next)
        printf("loaded %s\n", realpath(map->l_name, 0));
    for (int i = 2; i < count; i++)
        if ((handle = dlopen(words[i], RTLD_NOW | RTLD_NOLOAD))
                && !dlinfo(handle, RTLD_DI_LINKMAP, &map))
            printf("%s %s\n", words[i], realpath(map->l_name, 0));
}
"""


class Workshop:
    def __init__(self, folder, compiler):
        self.folder = folder
        (folder / "probe.c").write_text(PROBE)
        (folder / "empty.c").write_text("int present;")
        run(compiler, "probe.c", "-o", "probe", "-ldl", cwd=folder)
        run("gcc", "-c", "-fPIC", "empty.c", cwd=folder)
        for name in NAMES:
            (folder / name).write_bytes(self.link("-soname", name))

    def link(self, *arguments):
        command = ["ld", "-shared", "--no-as-needed", "-z", "noseparate-code", "empty.o"]
        subprocess.run([*command, *arguments, "-o", "output"], cwd=self.folder, check=True)
        return (self.folder / "output").read_bytes()

    def load(self, site, path):
        """The loader's complaint, or the files that it loaded and what it bound each name to."""
        result = run(self.folder / "probe", site / path, *NAMES, status=None, cwd="/")
        if result.returncode:
            return result.stdout + result.stderr, None, None
        pairs = [line.replace(f"{site}/", "").split() for line in result.stdout.splitlines()]
        return "", [path for key, path in pairs if key == "loaded"], dict(pairs)
