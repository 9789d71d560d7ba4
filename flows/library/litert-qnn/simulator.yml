# The Qualcomm back end's tests on x86, where the HTP is simulated.
name: simulator

on:
  pull_request:
    paths: ["litert/vendors/qualcomm/**", "litert/**/*qualcomm*", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

jobs:
  test:
    runs-on: [linux, x86_64, bazel]
    steps:
      - name: Bazel tests
        test: >
          bazel test -c opt --cxxopt=--std=c++17 --nocheck_visibility
          --keep_going --test_output=errors --disk_cache="$RIGCI_CACHE/bazel"
          --target_pattern_file=.rigci/litert-qnn/host-tests.txt
        format: bazel
