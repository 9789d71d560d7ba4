# In place of dtolnay/rust-toolchain. The worker must have rustup.
inputs:
  toolchain:
  targets:
  components:
steps:
  - name: Set up Rust
    shell: sh
    run: |
      set -- --profile minimal --no-self-update
      for one in $(echo "$INPUT_TARGETS" | tr , ' '); do set -- "$@" --target "$one"; done
      for one in $(echo "$INPUT_COMPONENTS" | tr , ' '); do set -- "$@" --component "$one"; done
      rustup toolchain install "$@" -- "$INPUT_TOOLCHAIN"
      echo "RUSTUP_TOOLCHAIN=$INPUT_TOOLCHAIN" | head -n 1 >> "$GITHUB_ENV"
