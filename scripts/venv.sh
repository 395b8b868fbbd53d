# shellcheck shell=bash
# Sourced by the other scripts: `use_venv NAME PIP_ARGUMENT...` makes .cache/NAME and activates it.

use_venv() {
  local folder=$PWD/.cache/$1
  shift
  [ -x "$folder/bin/python" ] || "${PYTHON:-python3}" -m venv "$folder"
  export PATH=$folder/bin:$PATH
  python -m pip install --quiet --disable-pip-version-check "$@"
}
