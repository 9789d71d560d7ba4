# Checks of the device itself, as TAP.
#
# The demo stages a fault by leaving a file in $FAULTS. Each fault strikes once, as a real one might.
strikes() {
    [ -n "${FAULTS:-}" ] && rm "$FAULTS/$1-$RIGCI_SOC" 2>/dev/null
}

echo 1..1
if strikes unplug; then
    # A virtual device is a folder, so this is its pulled cable.
    rm -rf "${RIGCI_VIRTUAL_ROOT:?}"
    exit
fi

strikes lost-write || echo kept > probe
if [ "$(cat probe 2>/dev/null)" = kept ]; then
    echo "ok 1 - storage.keeps_a_write"
else
    echo "not ok 1 - storage.keeps_a_write"
    echo "# a file that was just written is gone"
fi
