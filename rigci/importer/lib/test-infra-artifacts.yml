# The job wrappers of pytorch/test-infra also keep what a script leaves in these places.
steps:
  - name: Gather the artifacts
    shell: bash
    run: |
      shopt -s nullglob
      for file in dist/*.whl {.,"$RUNNER_TEMP"}/artifacts-to-be-uploaded/*; do
        mv "$file" "$RUNNER_TEMP/artifacts"
      done
