#!/bin/sh
# An emulated board. Starting and ending qemu is its power, and replacing a file is flashing it.
set -eu
state=${BOARD_STATE:-.board}/$RIGCI_SERIAL
mkdir -p "$state"

case $1 in
on)
    qemu-system-aarch64 -M virt -cpu cortex-a57 -nic none -display none -bios "$state/flash.bin" \
        -serial "tcp:127.0.0.1:$2,server=on,wait=on,nodelay=on" -daemonize -pidfile "$state/pid"
    ;;
off)
    pid=$(cat "$state/pid" 2>/dev/null) || exit 0
    while grep -qs "$state/pid" "/proc/$pid/cmdline" && kill "$pid"; do sleep 0.05; done
    ;;
flash)
    cp "$RIGCI_IMAGE" "$state/flash.bin"
    ;;
esac
