# In place of actions/setup-python: a fresh virtual environment of a Python that the worker has,
# on its PATH or in pyenv, or that uv can fetch.
inputs:
  python-version:
  python-version-file: {default: .python-version}
  architecture:
outputs:
  python-path: ${{ steps.python.outputs.path }}
  python-version: ${{ steps.python.outputs.version }}
  cache-hit: "false"
steps:
  - name: Set up Python
    id: python
    shell: sh
    env:
      FITS: |
        import re, sys, sysconfig
        form = r"([a-z]*)-?(>=|~=|\^)?([\d.]*\d)(t?)(?:.*<([\d.]*\d))?"
        kind, least, digits, free, below = re.match(form, sys.argv[1]).groups()
        wanted, below = (tuple(map(int, one.split("."))) for one in (digits, below or "99"))
        own = sys.version_info if wanted[0] < 20 else sys.implementation.version
        sys.exit(not (
            sys.implementation.name == (kind or "cpython")
            and (wanted <= own < below if least else own[:len(wanted)] == wanted)
            and bool(free) == bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
            and (sys.argv[2] == "x86") == (sys.maxsize < 2**32)
        ))
    run: |
      wanted=$INPUT_PYTHON_VERSION file=$INPUT_PYTHON_VERSION_FILE
      if [ -z "$wanted" ] && [ -f "$file" ]; then
        case $file in
          *.toml) wanted=$(sed -n 's/^requires-python *=//p' "$file" | tr -d "\"' \r") ;;
          *) wanted=$(grep -v '^#' "$file" | tr -d '\r') ;;
        esac
      fi
      fits() { "$1" -c "$FITS" "$version" "$INPUT_ARCHITECTURE" 2>/dev/null; }
      for version in ${wanted:-3}; do
        short=$(echo "$version" | sed 's/[^0-9]*\([0-9]*\.[0-9]*t\{0,1\}\).*/\1/')
        for python in "python$short" python3 python "pypy$short" pypy3 graalpy \
          "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin/python ""; do
          if fits "$python"; then break; fi
        done
        if [ -z "$python" ] && command -v uv > /dev/null; then
          request=$(echo "$version" | sed 's/-dev$//; s/\.x$//; s/py-/py@/')
          uv python install "$request" && python=$(uv python find --system "$request")
        fi
        fits "$python" || { echo "This worker has no Python $version; install it, or uv."; exit 1; }
        folder=$(mktemp -d "$RUNNER_TEMP/python-XXXXXX")
        "$python" -m venv "$folder"
        bin=$folder/bin
        if [ -d "$folder/Scripts" ]; then bin=$folder/Scripts; cp "$bin/python.exe" "$bin/python3.exe"; fi
        echo "$bin" >> "$GITHUB_PATH"
      done
      for name in pythonLocation Python_ROOT_DIR Python3_ROOT_DIR; do
        echo "$name=$folder" >> "$GITHUB_ENV"
      done
      "$bin/python" -c 'import platform, sys; print("path=" + sys.executable)
      print("version=" + platform.python_version())' | tee -a "$GITHUB_OUTPUT"
