# Checks `outputs` against the reference in a build's folder, as one test for each model.
inputs:
  folder: {required: true}

steps:
  - name: Compare with the reference
    test: $TOOLS/python.sh $TOOLS/compare.py "$INPUT_FOLDER/reference" outputs report.xml
    env: {TOOLS: .rigci/onnx-qnn}
    report: report.xml
