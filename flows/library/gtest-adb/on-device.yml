# Builds a CMake project with the Android NDK, and runs its `*_test` binaries on a phone.
# Without the NDK it builds them for this host, which suits `--virtual`.
name: on-device

on:
  pull_request:
  push: {branches: [main]}
  schedule: [{cron: "0 2 * * *"}]

inputs:
  soc: {description: Empty for any phone, default: ""}
  shards: {description: How many phones share the tests, default: 1}
  build_folder: {default: build-android}

jobs:
  build:
    runs-on: [ndk]
    steps:
      - name: Configure
        run: |
          ndk=${ANDROID_NDK_ROOT:-${ANDROID_NDK_HOME:-}}
          out=$PWD/$INPUT_BUILD_FOLDER/out
          mkdir -p "$out"
          if [ -n "$ndk" ]; then
            set -- -DCMAKE_TOOLCHAIN_FILE="$ndk/build/cmake/android.toolchain.cmake" \
              -DANDROID_ABI=arm64-v8a -DANDROID_PLATFORM=android-30
          else
            echo "There is no NDK, so this build is for a virtual device." | tee "$out/no-ndk"
          fi
          # The settings for Release hold even where the project names output folders of its own.
          cmake -S . -B "$INPUT_BUILD_FOLDER" "$@" -DCMAKE_BUILD_TYPE=Release \
            -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$out" -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$out" \
            -DCMAKE_RUNTIME_OUTPUT_DIRECTORY_RELEASE="$out" \
            -DCMAKE_LIBRARY_OUTPUT_DIRECTORY_RELEASE="$out" \
            -DCMAKE_GTEST_DISCOVER_TESTS_DISCOVERY_MODE=PRE_TEST
      - name: Build
        run: cmake --build "$INPUT_BUILD_FOLDER" --parallel "$(getconf _NPROCESSORS_ONLN)"
    artifacts: ["${{ inputs.build_folder }}/out"]

  test:
    needs: build
    checkout: false
    device:
      soc: ${{ inputs.soc }}
    shards: ${{ inputs.shards }}
    timeout: 30m
    steps:
      - deploy: ${{ inputs.build_folder }}/out/*
      - name: Check that the build suits the device
        on-device: true
        run: |
          if [ -e no-ndk ] && command -v getprop >/dev/null; then
            echo "error: a phone needs a build by the NDK; set ANDROID_NDK_ROOT, or use --virtual"
            exit 1
          fi
      - gtest: "*_test"
        on-device: true
        env: {LD_LIBRARY_PATH: .}
        test-timeout: 5m
