# In place of the actions that set up uv, CMake or Ninja: pip installs the tool for this job.
inputs:
  package: {description: The version is that of the first package.}
  version:
  programs: {description: Those to put on the PATH.}
  export: {description: "A variable to set, as NAME=value."}
steps:
  - name: Install ${{ inputs.package }}
    shell: sh
    run: |
      version=${INPUT_VERSION#v}
      version=${version%.x}
      case $version in
        "" | latest*) version= ;;
        [0-9]*) version="==$version.*" ;;
      esac
      folder=$(mktemp -d "$RUNNER_TEMP/tool-XXXXXX")
      python3 -m venv "$folder" || python -m venv "$folder"
      bin=$folder/bin suffix=
      if [ -d "$folder/Scripts" ]; then bin=$folder/Scripts suffix=.exe; fi
      set -- $INPUT_PACKAGE
      first=$1
      shift
      "$bin/python" -m pip install --quiet --disable-pip-version-check "$first$version" "$@"
      mkdir "$folder/programs"
      for program in $INPUT_PROGRAMS; do cp "$bin/$program$suffix" "$folder/programs"; done
      echo "$folder/programs" >> "$GITHUB_PATH"
      echo "$INPUT_EXPORT" | head -n 1 >> "$GITHUB_ENV"
