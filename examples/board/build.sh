#!/bin/sh
# A real project compiles its firmware here. This one puts the commit in U-Boot's banner.
set -eu
mkdir -p build
LC_ALL=C sed "s/U-Boot 20[ -~]\{38\}/U-Boot $RIGCI_COMMIT/" \
    /usr/lib/u-boot/qemu_arm64/u-boot.bin >build/firmware.bin
