# What the job wrappers of pytorch/test-infra give a script: folders, and on macOS a conda
# environment, for which the worker must have conda.
inputs:
  python-version:
  packages:
steps:
  - name: Set up the job
    shell: bash
    run: |
      mkdir -p "$RUNNER_TEMP/artifacts" "$RUNNER_TEMP/test-results" "$RUNNER_TEMP/docs"
      {
        echo "RUNNER_ARTIFACT_DIR=$RUNNER_TEMP/artifacts"
        echo "RUNNER_TEST_RESULTS_DIR=$RUNNER_TEMP/test-results"
        echo "RUNNER_DOCS_DIR=$RUNNER_TEMP/docs"
      } >> "$GITHUB_ENV"
      [ -n "$INPUT_PYTHON_VERSION" ] || exit 0
      folder=$RUNNER_TEMP/conda
      conda create --yes --quiet --prefix "$folder" "python=$INPUT_PYTHON_VERSION" $INPUT_PACKAGES
      {
        echo "CONDA_ENV=$folder"
        echo "CONDA_PREFIX=$folder"
        echo "CONDA_RUN=conda run -p $folder --no-capture-output"
        echo "CONDA_INSTALL=conda install --yes --quiet -p $folder"
      } >> "$GITHUB_ENV"
