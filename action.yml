name: wheelfix
description: Make the native libraries in Python wheels load

inputs:
  command:
    description: repair or check
    default: repair
  wheels:
    description: Wheels, folders or globs, one a line
    default: wheelhouse
  wheel-dir:
    description: Write repaired wheels here instead of in place
    default: ""
  exclude:
    description: Globs of libraries that the user's system provides, one a line
    default: ""
  with:
    description: Sibling wheels, folders of them or site-packages, one a line
    default: ""
  ignore:
    description: Findings to accept, as CODE or CODE:GLOB, one a line
    default: ""
  baseline:
    description: An earlier JSON report, whose findings are accepted
    default: ""
  strict:
    description: true to fail on warnings too
    default: "false"
  bundle:
    description: true to copy in external libraries with auditwheel, delocate or delvewheel
    default: "false"
  plat:
    description: With bundle, the platform tag for auditwheel. For check, the machine to judge for
    default: ""
  args:
    description: More arguments for wheelfix, one a line, such as --bundler-arg=--lib-sdir=.vendor
    default: ""
  python:
    description: The Python 3.10+ that runs wheelfix
    default: python3

# Inputs reach the scripts only as environment variables, so the shell never reads them as code.
runs:
  using: composite
  steps:
    - name: Install wheelfix
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: |
        "$INPUT_PYTHON" -m venv "$RUNNER_TEMP/wheelfix"
        scripts=$RUNNER_TEMP/wheelfix/bin
        [ -d "$scripts" ] || scripts=$RUNNER_TEMP/wheelfix/Scripts
        "$scripts/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
    - name: Run wheelfix
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_WHEELS: ${{ inputs.wheels }}
        INPUT_WHEEL_DIR: ${{ inputs.wheel-dir }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_WITH: ${{ inputs.with }}
        INPUT_IGNORE: ${{ inputs.ignore }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_BUNDLE: ${{ inputs.bundle }}
        INPUT_PLAT: ${{ inputs.plat }}
        INPUT_ARGS: ${{ inputs.args }}
      run: |
        add_lines() {
          while read -r line; do
            [ -z "$line" ] || arguments+=("$1$line")
          done <<< "${2//$'\r'/}"
        }
        add_flag() {
          case $2 in
            true) arguments+=("--$1") ;;
            false) ;;
            *) echo "::error::The input '$1' must be true or false"; exit 2 ;;
          esac
        }
        case $INPUT_COMMAND in
          repair | check) arguments=("$INPUT_COMMAND" --format=github) ;;
          *) echo "::error::The input 'command' must be repair or check"; exit 2 ;;
        esac
        add_flag strict "$INPUT_STRICT"
        add_flag bundle "$INPUT_BUNDLE"
        add_lines --wheel-dir= "$INPUT_WHEEL_DIR"
        add_lines --exclude= "$INPUT_EXCLUDE"
        add_lines --with= "$INPUT_WITH"
        add_lines --ignore= "$INPUT_IGNORE"
        add_lines --baseline= "$INPUT_BASELINE"
        add_lines --plat= "$INPUT_PLAT"
        add_lines "" "$INPUT_ARGS"
        arguments+=(--)
        add_lines "" "$INPUT_WHEELS"
        scripts=$RUNNER_TEMP/wheelfix/bin
        [ -d "$scripts" ] || scripts=$RUNNER_TEMP/wheelfix/Scripts
        "$scripts/wheelfix" "${arguments[@]}"
