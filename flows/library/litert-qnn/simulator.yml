# The Qualcomm back end's tests on x86, where the HTP is simulated.
name: simulator

on:
  pull_request:
    paths: ["litert/vendors/qualcomm/**", "litert/**/*qualcomm*", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

jobs:
  test:
    runs-on: [linux, x86_64, bazel, qnn-sdk]
    steps:
      - name: Bazel tests
        test: |
          . .rigci/litert-qnn/env.sh
          bazel test "${options[@]}" --keep_going --test_output=errors \
            --test_env=LD_LIBRARY_PATH="$QNN_SDK_ROOT/lib/x86_64-linux-clang" \
            --target_pattern_file=.rigci/litert-qnn/host-tests.txt
        format: bazel
        # relu_test always skips. On x86 the others compile a graph, which may fail, and then skip.
        allow-empty: [relu_test, onehot_test, spatial_transform_test, spatial_transform_nd_test, topk_test]
