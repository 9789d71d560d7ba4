# In place of actions/download-artifact. The job's `needs` have brought the files to .downloads.
inputs:
  name:
  pattern: {default: "*"}
  path: {default: .}
  merge-multiple:
outputs:
  download-path: ${{ steps.download.outputs.path }}
steps:
  - name: Take artifacts
    id: download
    shell: sh
    run: |
      to=$INPUT_PATH
      case $to in "~/"*) to=$HOME${to#?} ;; esac
      mkdir -p -- "$to" .downloads
      echo '*' > .downloads/.gitignore
      found=
      for folder in .downloads/.uploads/* .uploads/*; do
        name=${folder##*/}
        [ -d "$folder" ] || continue
        if [ -n "$INPUT_NAME" ]; then
          [ "$name" = "$INPUT_NAME" ] || continue
          name=
        else
          case $name in $INPUT_PATTERN) ;; *) continue ;; esac
          [ "$INPUT_MERGE_MULTIPLE" != true ] || name=
        fi
        mkdir -p -- "$to/$name"
        cp -R -- "$folder/." "$to/$name"
        found=true
      done
      if [ -n "$INPUT_NAME" ] && [ -z "$found" ]; then
        echo "No job that this one needs has kept the artifact $INPUT_NAME"
        exit 1
      fi
      echo "path=$(cd -- "$to" && pwd)" >> "$GITHUB_OUTPUT"
