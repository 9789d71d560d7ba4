#!/bin/sh
# A real project compiles its firmware here. This one takes Debian's build of U-Boot.
set -eu
mkdir -p build
cp /usr/lib/u-boot/qemu_arm64/u-boot.bin build/firmware.bin
