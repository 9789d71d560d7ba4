# In place of actions/checkout, for another repository, ref or folder than the job has anyway.
inputs:
  repository:
  ref:
  path: {default: .}
  submodules:
steps:
  - name: Check out more
    shell: sh
    run: |
      ref=$INPUT_REF
      if [ -n "$INPUT_REPOSITORY" ]; then
        git init --quiet -- "$INPUT_PATH"
        git -C "$INPUT_PATH" config remote.origin.url "$GITHUB_SERVER_URL/$INPUT_REPOSITORY"
        ref=${ref:-HEAD}
      else
        case $ref in "$GITHUB_SHA" | "$RIGCI_COMMIT" | "$GITHUB_REF" | "$GITHUB_REF_NAME") ref= ;; esac
        if [ "$INPUT_PATH" != . ]; then
          git -c advice.detachedHead=false clone --quiet --shared -- . "$INPUT_PATH"
          git -C "$INPUT_PATH" config remote.origin.url "$(git config remote.origin.url)"
        elif [ -z "$ref" ]; then
          # An earlier step may have checked out something else.
          [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ] || exit 0
          git checkout --quiet --force --detach "$GITHUB_SHA"
        fi
      fi
      cd "$INPUT_PATH"
      if [ -n "$ref" ]; then
        git fetch --quiet --tags -- origin "$ref"
        git checkout --quiet --force --detach FETCH_HEAD
      fi
      case $INPUT_SUBMODULES in true | recursive) git submodule update --init --recursive ;; esac
