"""Loads share their steps to a library, but only where those go the same way."""

import json

import growth
import pytest
from support.commands import cli
from support.toolchain import LINUX, library

from wheelfix.options import Options
from wheelfix.run import session


def test_shared_graph_is_searched_once(tmp_path):
    _, wheel = growth.shared_graph(40, tmp_path)
    (result,) = session.run([wheel], Options(), write=False).results
    assert [len(load.nodes) for load in result.loads] == [21] * 20
    assert len({step for load in result.loads for step in load.steps}) == 40


@pytest.mark.parametrize("rpath_of_two", ["$ORIGIN/lib", "$ORIGIN/other:$ORIGIN/lib"])
def test_each_root_hands_down_its_own_rpaths(build, rpath_of_two):
    def module(rpath):
        return library(LINUX, "", ["liba.so"], [rpath], old_dtags=True)

    files = {
        "pkg/one.abi3.so": module("$ORIGIN/lib"),
        "pkg/two.abi3.so": module(rpath_of_two),
        "pkg/lib/liba.so": library(LINUX, "liba.so", ["libb.so"]),
        "pkg/lib/libb.so": library(LINUX, "libb.so"),
        "pkg/other/libb.so": library(LINUX, "libb.so"),
    }
    shown = json.loads(cli("show", "--format", "json", build(files, LINUX)).stdout)
    found = {}
    for root in shown["packages"][0]["entry_points"]:
        for dependency in root["needs"]:
            if dependency["name"] == "libb.so":
                found[dependency["via"]["of"]] = dependency["path"]
    first_folder = rpath_of_two.partition(":")[0].replace("$ORIGIN", "pkg")
    assert found == {
        "pkg/one.abi3.so": "pkg/lib/libb.so",
        "pkg/two.abi3.so": f"{first_folder}/libb.so",
    }
