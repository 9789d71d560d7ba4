# Compiles each model ahead of time, and runs the result on the host.
name: simulator

on:
  pull_request:
  push: {branches: [main]}
  schedule: [{cron: "0 2 * * *"}]

inputs:
  backend:
    description: ONNX Runtime's CPU provider, or Qualcomm's HTP through onnxruntime-qnn
    options: [cpu, qnn]
    default: cpu
  soc: {default: SM8650}
  build_folder: {default: build}

jobs:
  build:
    steps:
      - uses: ./.rigci/onnx-qnn/build.yml
        with: {soc: "${{ inputs.soc }}", folder: "${{ inputs.build_folder }}"}
    artifacts: ["${{ inputs.build_folder }}"]

  test:
    needs: build
    timeout: 20m
    steps:
      - locate: QNN_EXECUTOR_RUNNER
        fallback: ${{ inputs.build_folder }}/bundle/qnn_executor_runner
      - name: Run the models
        run: |
          "$QNN_EXECUTOR_RUNNER" "$INPUT_BUILD_FOLDER/bundle" outputs
      - uses: ./.rigci/onnx-qnn/compare.yml
        with: {folder: "${{ inputs.build_folder }}"}
    artifacts: [outputs]
