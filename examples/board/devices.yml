devices:
  - kind: serial
    serial: virt-1
    soc: qemu-virt
    console: socket://127.0.0.1:14001
    power: {on: ./board.sh on 14001, off: ./board.sh off, pause: 100ms}
    flash: ./board.sh flash
    good-image: /usr/lib/u-boot/qemu_arm64/u-boot.bin
    ready: Hit any key to stop autoboot
    health: {boot: 20s}
