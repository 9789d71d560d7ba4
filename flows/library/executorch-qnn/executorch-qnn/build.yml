# Builds the compiler for x86, and the runner for the target.
inputs:
  target: {options: [x86, android], default: x86}

jobs:
  executorch:
    runs-on: [linux, x86_64, qnn-sdk, "${{ inputs.target == 'android' && 'ndk' || 'linux' }}"]
    checkout: {submodules: true}
    steps:
      - name: Build for ${{ inputs.target }}
        run: |
          . .rigci/executorch-qnn/env.sh
          ./backends/qualcomm/scripts/build.sh --release $SKIP
        env:
          SKIP: ${{ inputs.target == 'x86' && '--skip_linux_android' || '' }}
    artifacts:
      - backends/qualcomm/python
      - exir/_serialize/*.fbs
      - kernels/quantized/*.so
      - build-x86/third-party/flatc_ep/bin/flatc
      - build-x86/lib/*.so
      - build-${{ inputs.target }}/backends/qualcomm/*.so
      - build-${{ inputs.target }}/examples/qualcomm/executor_runner/qnn_executor_runner
