# The delegate's tests on the x86 HTP simulator.
inputs:
  soc: {required: true}
  options: {default: ""}

jobs:
  x86:
    runs-on: [linux, x86_64, qnn-sdk]
    checkout: {submodules: true}
    matrix:
      class: [TestQNNFloatingPointOperator, TestQNNQuantizedOperator]
      include:
        - {class: TestQNNFloatingPointModel, only: schedule}
        - {class: TestQNNQuantizedModel, only: schedule}
    steps:
      - locate: QNN_EXECUTOR_RUNNER
        fallback: build-x86/examples/qualcomm/executor_runner/qnn_executor_runner
      - uses: ./.rigci/executorch-qnn/delegate.yml
        with:
          class: ${{ matrix.class }}
          soc: ${{ inputs.soc }}
          options: --build_folder build-x86 --enable_x86_64 ${{ inputs.options }}
