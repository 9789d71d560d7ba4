# The Qualcomm back end's googletest binaries, built with Bazel and run on phones.
name: on-device

on:
  pull_request:
    paths: ["litert/vendors/qualcomm/**", "litert/**/*qualcomm*", ".rigci/**"]
    labels: [ciflow/qnn]
  schedule: [{cron: "0 2 * * *"}]

jobs:
  build:
    runs-on: [linux, x86_64, bazel, ndk, qnn-sdk]
    steps:
      - name: Build for Android
        run: |
          . .rigci/litert-qnn/env.sh
          bazel build "${options[@]}" --config=android_arm64 --dynamic_mode=off \
            --target_pattern_file=.rigci/litert-qnn/device-tests.txt
          awk '$2 == "QNN_API_VERSION_MINOR" {print $3 + 0}' "$QNN_SDK_ROOT/include/QNN/QnnCommon.h" > qnn-api
      - name: Collect the binaries
        run: |
          mkdir device-tests
          for label in $(grep '^//' .rigci/litert-qnn/device-tests.txt); do
            cp "bazel-bin/${label/://}" device-tests/
          done
    artifacts: [device-tests, qnn-api]

  test:
    runs-on: [qnn-sdk]
    needs: build
    checkout: false
    matrix:
      soc: [SM8650]
    device:
      soc: ${{ matrix.soc }}
    steps:
      - name: Collect the QNN libraries
        run: |
          sdk=${QNN_SDK_ROOT:?is not set; point it at the QNN SDK in the environment of the worker}
          api=$(awk '$2 == "QNN_API_VERSION_MINOR" {print $3 + 0}' "$sdk/include/QNN/QnnCommon.h")
          if [ "$api" -lt "$(cat qnn-api)" ]; then
            echo "error: this worker's QNN SDK is older than that of the build, which would refuse it" >&2
            exit 1
          fi
          case $MATRIX_SOC in
            SM8450) htp=69 ;;
            SM8550) htp=73 ;;
            SM8650) htp=75 ;;
            SM8750) htp=79 ;;
            SM8850) htp=81 ;;
            *) echo "error: add the HTP architecture of $MATRIX_SOC to this step" >&2; exit 1 ;;
          esac
          cp "$sdk"/lib/aarch64-android/libQnn{System,Htp,HtpPrepare,HtpV${htp}Stub}.so device-tests/
          cp "$sdk/lib/hexagon-v$htp/unsigned/libQnnHtpV${htp}Skel.so" device-tests/
      - deploy: device-tests/*
      - gtest: "*_test"
        on-device: true
        env: {LD_LIBRARY_PATH: ., ADSP_LIBRARY_PATH: .}
        test-timeout: 10m
        # An SM8650 has no DSP back end, and relu_test waits for a flag that nothing sets.
        allow-empty: [dsp_backend_test, relu_test]
