# The delegate's tests on phones. The harness calls adb itself, and pushes the QNN libraries.
name: on-device

on:
  pull_request:
    paths: ["backends/qualcomm/**", "examples/qualcomm/**", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

jobs:
  build:
    uses: ./.rigci/executorch-qnn/build.yml
    with: {target: android}

  test:
    runs-on: [linux, x86_64, qnn-sdk]
    checkout: {submodules: true}
    needs: build
    matrix:
      soc: [SM8650, SM8750]
      class: [TestQNNFloatingPointOperator, TestQNNQuantizedOperator]
      include:
        - {soc: SM8650, class: TestQNNFloatingPointModel, only: schedule}
        - {soc: SM8650, class: TestQNNQuantizedModel, only: schedule}
    device:
      soc: ${{ matrix.soc }}
    steps:
      - uses: ./.rigci/executorch-qnn/delegate.yml
        with:
          class: ${{ matrix.class }}
          soc: ${{ matrix.soc }}
          options: --build_folder build-android
