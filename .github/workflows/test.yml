name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the compatibility tests run earlier releases
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  pythons:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: scripts/test

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: scripts/test --all
      - name: Repair ExecuTorch 1.4.0
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
          "$RUNNER_TEMP/venv/bin/pip" install .
          wheel=$(python scripts/published.py 'executorch-1.4.0-cp311-*-macosx_*')
          "$RUNNER_TEMP/venv/bin/wheelfix" repair --wheel-dir wheelhouse "$wheel"
      - name: Verify its signatures with Apple's tool
        run: |
          unzip -q wheelhouse/*.whl -d unpacked
          find unpacked \( -name '*.so' -o -name '*.dylib' \) -print0 |
            xargs -0 codesign --verify --strict --verbose
      - name: Export a quantized model with it
        run: |
          pip install torch==2.13.0 wheelhouse/*.whl
          python tests/published/export_quantized.py

  windows:
    runs-on: windows-2025
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .
      - name: ExecuTorch 1.6.0's module does not import as published
        run: |
          python scripts/published.py 'executorch-1.6.0-*-win_amd64.whl'
          pip install --no-deps .cache/wheels/executorch-*.whl
          if python -c "import executorch.extension.pybindings._C"; then exit 1; fi
      - name: It imports once repaired in the environment
        run: |
          wheelfix repair --installed executorch --ignore missing-library
          python -c "import executorch.extension.pybindings._C"
      - name: Bundle a runtime, and load-test the result
        run: |
          python scripts/published.py 'kiwisolver-*-win_amd64.whl'
          wheelfix repair --strict --bundle --load-test -w wheelhouse .cache/wheels/kiwisolver-*.whl

  action:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python scripts/published.py 'networkit-*'
      - uses: ./
        with:
          wheels: .cache/wheels
          wheel-dir: wheelhouse
