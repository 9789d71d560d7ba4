# The delegate's tests with graphs that are prepared at load, on the x86 HTP simulator.
name: online-prepare

on:
  pull_request:
    paths: ["backends/qualcomm/**", "examples/qualcomm/**", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

inputs:
  soc: {default: SM8650}

jobs:
  build:
    runs-on: [linux, x86_64, qnn-sdk]
    checkout: {submodules: true}
    steps:
      - name: Build for x86
        run: |
          . .rigci/executorch-qnn/env.sh
          ./backends/qualcomm/scripts/build.sh --release --skip_linux_android
    artifacts:
      - backends/qualcomm/python
      - exir/_serialize/*.fbs
      - kernels/quantized/*.so
      - build-x86/third-party/flatc_ep/bin/flatc
      - build-x86/lib/*.so
      - build-x86/examples/qualcomm/executor_runner/qnn_executor_runner

  test:
    runs-on: [linux, x86_64, qnn-sdk]
    checkout: {submodules: true}
    needs: build
    matrix:
      class: [TestQNNFloatingPointOperator, TestQNNQuantizedOperator]
      include:
        - {class: TestQNNFloatingPointModel, only: schedule}
        - {class: TestQNNQuantizedModel, only: schedule}
    retries: 1
    steps:
      - locate: QNN_EXECUTOR_RUNNER
        fallback: build-x86/examples/qualcomm/executor_runner/qnn_executor_runner
      - name: Check Python's packages
        run: python .rigci/executorch-qnn/packages.py
      - name: ${{ matrix.class }}
        test: |
          . .rigci/executorch-qnn/env.sh
          python -m backends.qualcomm.tests.test_qnn_delegate $(selected "$MATRIX_CLASS") \
            --soc_model "$INPUT_SOC" --executorch_root . \
            --build_folder build-x86 --enable_x86_64 --online_prepare --verbose
        format: unittest
