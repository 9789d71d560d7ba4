# Cross-builds the kernels for aarch64, and runs their tests on a device.
on:
  pull_request:
  push: {branches: [main]}

inputs:
  soc: {default: SM8650}

jobs:
  build:
    runs-on: linux
    steps:
      - run: make -j2 GTEST_BUILD="$RIGCI_CACHE/googletest"
    artifacts: build/*_test
    reuse:
      unless-changed: [Makefile, "src/**", "tests/**"]

  test:
    needs: build
    checkout: false
    device:
      soc: ${{ inputs.soc }}
      allow-virtual: true
    timeout: 10m
    steps:
      - deploy: build/*_test
      - gtest: "*_test"
        on-device: true
        test-timeout: 1m
