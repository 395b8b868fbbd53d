# Build with cibuildwheel, then repair with the action.
# wheelfix is a git submodule of the project, at tools/wheelfix.
name: Wheels

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pipx run cibuildwheel --output-dir wheelhouse
      - uses: ./tools/wheelfix
        with:
          wheels: wheelhouse/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
