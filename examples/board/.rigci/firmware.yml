on: [push, pull_request]

jobs:
  boot:
    device: {soc: qemu-virt}
    steps:
      - run: ./build.sh
      - flash: build/firmware.bin
      - name: Stop at the prompt
        console:
          - expect: U-Boot ${{ run.commit }}  # This image, and not the one before it.
          - expect: Hit any key to stop autoboot
          - send: ""
          - expect: "=> "
          - send: version
          - match: ^GNU ld .* \d+\.\d+
          - expect: "=> "
      - name: Test the memory
        format: tap
        console:
          - send: echo 1..2; mw.l 41000000 c0ffee 4; cp.l 41000000 42000000 4
          - expect: "=> "
          - send: if itest.l *41000000 == c0ffee; then echo ok 1 - write; else echo not ok 1 - write; fi
          - expect: "=> "
          - send: if cmp.l 41000000 42000000 4; then echo ok 2 - copy; else echo not ok 2 - copy; fi
          - expect: "=> "
