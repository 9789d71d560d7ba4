# A stand-in for a benchmark, since a virtual device has no speed of its own.
#
# Each tile costs a fixed time, and each run is off by up to half a percent.
. lab/runtime.conf
awk -v tile="$tile" -v run="$RIGCI_RUN" 'BEGIN {
    printf "latency_ms %.2f\n", (8 + 256 / tile) * (1 + sin(run * run) / 200)
}'
