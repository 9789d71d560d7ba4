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

env:
  TOOLS: .rigci/onnx-qnn

jobs:
  build:
    steps:
      - name: Export the models
        run: $TOOLS/python.sh $TOOLS/build.py --online "$INPUT_BACKEND" "$INPUT_SOC" "$INPUT_BUILD_FOLDER"
    artifacts: ["${{ inputs.build_folder }}"]

  test:
    needs: build
    timeout: 20m
    steps:
      - name: Prepare and run the models
        run: |
          "$INPUT_BUILD_FOLDER/bundle/qnn_executor_runner" "$INPUT_BUILD_FOLDER/bundle" outputs
      - name: Compare with the reference
        test: $TOOLS/python.sh $TOOLS/compare.py "$INPUT_BUILD_FOLDER/reference" outputs report.xml
        report: report.xml
    artifacts: [outputs]
