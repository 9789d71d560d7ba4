#!/bin/sh
# worker.sh start CONFIG: take the first free seat, and be that worker.
# worker.sh check: whether this container's worker has all that it needs.
#
# Replicas are all alike, while each worker needs a name, a token and a folder of its own.
set -eu
seats=/var/lib/rigci/seats
work=/var/lib/rigci/work
config=$HOME/worker.yml

if [ "$1" = check ]; then
    name=$(sed -n '1s/^name: //p' "$config")
    RIGCI_TOKEN=$(cat "$seats/$name.token") exec rigci doctor --config "$config"
fi

for file in "$seats"/*.token; do
    [ -s "$file" ] || continue
    name=$(basename "$file" .token)
    # The worker inherits the lock, and the kernel frees it however the worker ends.
    exec 9>"$work/$name.lock"
    flock --nonblock 9 || continue
    # Jobs must see neither the other seats' tokens nor their workspaces.
    { printf '%s\n' "name: $name" "workdir: $work/$name" "hide: [$seats, $work]"; cat "$2"; } >"$config"
    RIGCI_TOKEN=$(cat "$file") exec rigci worker --config "$config"
done
echo "Every seat is taken: raise WORKER_SEATS in .env, and run docker compose up again." >&2
exit 3
