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

jobs:
  build:
    matrix: &socs
      soc: [SM8650, SM8750]
    steps:
      - uses: ./.rigci/onnx-qnn/build.yml
        with: {soc: "${{ matrix.soc }}", folder: "${{ inputs.build_folder }}/${{ matrix.soc }}"}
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
      - uses: ./.rigci/onnx-qnn/compare.yml
        with: {folder: "${{ inputs.build_folder }}/${{ matrix.soc }}"}
    artifacts: [outputs]
