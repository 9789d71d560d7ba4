# In place of the actions that set up Node, Go, Java or Bazelisk: the worker must have the tool.
inputs:
  tool:
  version: {description: One that is no number stands for any.}
steps:
  - name: Look for ${{ inputs.tool }}
    shell: sh
    run: |
      case $INPUT_TOOL in java) ask=-version ;; node) ask=--version ;; *) ask=version ;; esac
      wanted=${INPUT_VERSION%.x}
      case $wanted in "" | *[!0-9.]*) wanted='[0-9]+' ;; esac
      said=$("$INPUT_TOOL" "$ask" 2>&1) || said=
      echo "$said" | head -n 1 | grep -E "^[^0-9]*$wanted([^0-9]|$)" ||
        { echo "This worker has no $INPUT_TOOL $INPUT_VERSION; put it on the PATH."; exit 1; }
