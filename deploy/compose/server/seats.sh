#!/bin/sh
# seats.sh COUNT: see that the workers worker-1 to worker-COUNT each have a token file.
set -eu
umask 077
config=/etc/rigci/server.yml

for number in $(seq "$1"); do
    name=worker-$number
    file=/var/lib/rigci/seats/$name.token
    [ -s "$file" ] && continue
    # After a restore the database knows the name, and its token is lost.
    rigci token revoke "$name" --config "$config" 2>/dev/null || true
    rigci token create "$name" --role worker --config "$config" >"$file.new"
    mv "$file.new" "$file"
    echo "Made a token for $name."
done
