# Compiles each model for each SoC, runs it on a leased device, and checks the outputs on the host.
# Without hardware: rigci run on-device --virtual SM8650 --virtual SM8750
name: on-device

on:
  pull_request:
  push: {branches: [main]}
  schedule: [{cron: "0 2 * * *"}]

inputs:
  backend:
    description: ONNX Runtime's CPU provider, or Qualcomm's HTP through onnxruntime-qnn
    options: [cpu, qnn]
    default: cpu
  build_folder: {default: build}

env:
  TOOLS: .rigci/onnx-qnn

jobs:
  build:
    matrix: &socs
      soc: [SM8650, SM8750]
    steps:
      - name: Compile the models
        run: $TOOLS/python.sh $TOOLS/build.py "$INPUT_BACKEND" "$MATRIX_SOC" "$INPUT_BUILD_FOLDER/$MATRIX_SOC"
    artifacts: ["${{ inputs.build_folder }}/${{ matrix.soc }}"]

  test:
    matrix: *socs
    needs: build (${{ matrix.soc }})
    device:
      soc: ${{ matrix.soc }}
      allow-virtual: true
    timeout: 20m
    steps:
      - deploy: ${{ inputs.build_folder }}/${{ matrix.soc }}/bundle
      - name: Run the models
        run: bundle/qnn_executor_runner bundle outputs
        on-device: true
      - pull: outputs
      - name: Compare with the reference
        test: $TOOLS/python.sh $TOOLS/compare.py "$INPUT_BUILD_FOLDER/$MATRIX_SOC/reference" outputs report.xml
        report: report.xml
    artifacts: [outputs]
