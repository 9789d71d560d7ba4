# Runs one class of the delegate's tests, on the job's phone if it has one.
inputs:
  class: {required: true}
  soc: {required: true}
  options: {required: true}

steps:
  - name: Check Python's packages
    run: python .rigci/executorch-qnn/packages.py
  - name: ${{ inputs.class }}
    test: |
      . .rigci/executorch-qnn/env.sh
      python -m backends.qualcomm.tests.test_qnn_delegate $(selected "$INPUT_CLASS") \
        --soc_model "$INPUT_SOC" --executorch_root . $INPUT_OPTIONS \
        ${RIGCI_SERIAL:+--device "$RIGCI_SERIAL"} ${RIGCI_ADB_HOST:+--host "$RIGCI_ADB_HOST"} --verbose
    format: unittest
    retries: 1
