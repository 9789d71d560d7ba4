# The delegate's tests and the backend suite, compiled offline, on the x86 HTP simulator.
name: simulator

on:
  pull_request:
    paths: ["backends/qualcomm/**", "examples/qualcomm/**", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

inputs:
  soc: {default: SM8650}

jobs:
  build:
    uses: ./.rigci/executorch-qnn/build.yml

  test:
    needs: build
    uses: ./.rigci/executorch-qnn/on-x86.yml
    with: {soc: "${{ inputs.soc }}"}

  # ExecuTorch's own CI reports this suite's failures, and is not blocked by them.
  suite:
    unstable: true
    timeout: 4h
    runs-on: [linux, x86_64, qnn-sdk]
    checkout: {submodules: true}
    needs: build
    matrix:
      suite: [models, operators]
      flow: [qnn]
    steps: &suite-steps
      - name: Install ExecuTorch with the QNN back end
        run: |
          . .rigci/executorch-qnn/env.sh
          python -m venv .venv
          . .venv/bin/activate
          export CMAKE_ARGS="-DEXECUTORCH_BUILD_QNN=ON -DEXECUTORCH_BUILD_EXTENSION_TENSOR=ON -DQNN_SDK_ROOT=$QNN_SDK_ROOT"
          ./install_executorch.sh --editable
          python -m pip install -r backends/qualcomm/requirements.txt
          printf '%s\n' "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" >> "$RIGCI_ENV"
      - pytest: >
          python -m pytest -c /dev/null --rootdir . -n auto
          backends/test/suite/${{ matrix.suite }} -m flow_${{ matrix.flow }}
        test-timeout: 20m

  quantised-suite:
    only: schedule
    unstable: true
    timeout: 4h
    runs-on: [linux, x86_64, qnn-sdk]
    checkout: {submodules: true}
    needs: build
    matrix:
      suite: [models, operators]
      flow: [qnn_16a16w, qnn_16a8w, qnn_16a4w, qnn_16a4w_block, qnn_8a8w]
    steps: *suite-steps
