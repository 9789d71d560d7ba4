# Ships each graph as it is. The back end prepares it at load.
name: online-prepare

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
        with: {soc: "${{ inputs.soc }}", folder: "${{ inputs.build_folder }}", online: true}
    artifacts: ["${{ inputs.build_folder }}"]

  test:
    needs: build
    timeout: 20m
    steps:
      - name: Prepare and run the models
        run: |
          "$INPUT_BUILD_FOLDER/bundle/qnn_executor_runner" "$INPUT_BUILD_FOLDER/bundle" outputs
      - uses: ./.rigci/onnx-qnn/compare.yml
        with: {folder: "${{ inputs.build_folder }}"}
    artifacts: [outputs]
