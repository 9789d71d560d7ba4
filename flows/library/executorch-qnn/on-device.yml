# The delegate's tests on phones. The harness calls adb itself, and pushes the QNN libraries.
name: on-device

on:
  pull_request:
    paths: ["backends/qualcomm/**", "examples/qualcomm/**", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

jobs:
  build:
    runs-on: [linux, x86_64, qnn-sdk, ndk]
    checkout: {submodules: true}
    steps:
      - name: Build for Android, and the compiler for x86
        run: |
          . .rigci/executorch-qnn/env.sh
          ./backends/qualcomm/scripts/build.sh --release
    artifacts:
      - backends/qualcomm/python
      - exir/_serialize/*.fbs
      - kernels/quantized/*.so
      - build-x86/third-party/flatc_ep/bin/flatc
      - build-x86/lib/*.so
      - build-android/backends/qualcomm/*.so
      - build-android/examples/qualcomm/executor_runner/qnn_executor_runner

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
    retries: 1
    steps:
      - name: Check Python's packages
        run: python .rigci/executorch-qnn/packages.py
      - name: ${{ matrix.class }}
        test: |
          . .rigci/executorch-qnn/env.sh
          python -m backends.qualcomm.tests.test_qnn_delegate $(selected "$MATRIX_CLASS") \
            --soc_model "$MATRIX_SOC" --executorch_root . \
            --build_folder build-android --device "$RIGCI_SERIAL" \
            ${RIGCI_ADB_HOST:+--host "$RIGCI_ADB_HOST"} --verbose
        format: unittest
