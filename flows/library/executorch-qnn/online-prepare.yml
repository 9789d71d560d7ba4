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
    uses: ./.rigci/executorch-qnn/build.yml

  test:
    needs: build
    uses: ./.rigci/executorch-qnn/on-x86.yml
    with: {soc: "${{ inputs.soc }}", options: --online_prepare}
