"""A module that needs libengine, and another wheel that has it."""

from support import wheels
from support.toolchain import HOST, library

MODULE = "pkg/_ext.abi3.so"


def user(target=HOST, rpaths=(), stem="engine"):
    return {MODULE: library(target, "", [target.name(stem)], rpaths)}


def sibling(folder, target=HOST, place="friend/lib", name="friend", **options):
    files = {f"{place}/{target.file('engine')}": library(target, target.name("engine"), value=4)}
    return wheels.build(folder, files, target, name, **options)
