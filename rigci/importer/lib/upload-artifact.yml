# In place of actions/upload-artifact: the files are copied to .uploads/NAME, which the job keeps.
inputs:
  name: {default: artifact}
  path: {description: "Globs, one on each line."}
  if-no-files-found: {default: warn}
  include-hidden-files:
  s3: {description: "An address to copy the files to instead, with the worker's own login."}
outputs:
  artifact-id: ${{ inputs.name }}
steps:
  - name: Keep an artifact
    shell: sh
    run: |
      work=$(mktemp -d)
      root=
      : > "$work/files"
      printf '%s\n' "$INPUT_PATH" > "$work/globs"
      while read -r line; do
        glob=${line#!}
        if [ "$RUNNER_OS" = Windows ]; then glob=$(echo "$glob" | tr '\\' / | sed 's,^\(.\):,/\l\1,'); fi
        case $glob in "" | "#"*) continue ;; "~/"*) glob=$HOME${glob#?} ;; /*) ;; *) glob=$PWD/$glob ;; esac
        glob=$(printf '%s/\n' "$glob" | sed -E -e :a -e 's,/\.?/,/,; s,/[^/]+/\.\./,/,; ta' -e 's,/$,,')
        form=$(printf '%s\n' "$glob" | sed -e 's/[.+(){}|^$\\]/\\&/g' -e 's,?,[^/],g' \
          -e 's,\*\*/,(.{0\,}/)?,g' -e 's,\*\*,.{0\,},g' -e 's,\*,[^/]*,g')
        start=$(printf '%s\n' "$glob" | sed 's,/[^/]*[*?[].*,,')
        if [ "$line" != "${line#!}" ]; then
          grep -Ev "^$form(/|$)" "$work/files" > "$work/rest" || true
          mv "$work/rest" "$work/files"
          continue
        fi
        if [ -e "$start" ]; then
          find -L "$start" -type f | grep -E "^$form(/|$)" >> "$work/files" || true
        fi
        # As on GitHub, paths start at the folder that all the globs have in common.
        [ -d "$start" ] || start=${start%/*}
        root=${root:-$start/}
        while [ "${start#"${root%/}"/}" = "$start" ] && [ "$start/" != "$root" ]; do
          root=${root%/*/}/
        done
      done < "$work/globs"
      hidden='/\.'
      [ "$INPUT_INCLUDE_HIDDEN_FILES" != true ] || hidden='^$'
      sort -u "$work/files" | while IFS= read -r file; do printf './%s\n' "${file#"$root"}"; done |
        grep -v -e "$hidden" -e '^\./\.uploads/' > "$work/names" || true
      if [ ! -s "$work/names" ]; then
        echo "No file matches $INPUT_PATH"
        [ "$INPUT_IF_NO_FILES_FOUND" != error ]
        exit
      fi
      case $INPUT_NAME in */* | . | ..) echo "An artifact cannot be named $INPUT_NAME"; exit 1 ;; esac
      to=.uploads/$INPUT_NAME
      [ -z "$INPUT_S3" ] || to=$work/s3
      rm -rf "$to"
      mkdir -p "$to" .uploads
      echo '*' > .uploads/.gitignore
      (cd "$root" && tar -chf "$work/all.tar" -T "$work/names")
      tar -xf "$work/all.tar" -C "$to"
      [ -z "$INPUT_S3" ] || aws s3 cp --recursive "$to" "$INPUT_S3"
      rm -rf "$work"
