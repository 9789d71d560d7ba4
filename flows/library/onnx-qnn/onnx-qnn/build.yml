# Writes a bundle to run and its reference outputs, for the back end that the flow's input names.
inputs:
  soc: {required: true}
  folder: {required: true}
  online: {description: Leave each graph to be prepared at load, type: boolean}

steps:
  - name: ${{ inputs.online && 'Export' || 'Compile' }} the models
    run: $TOOLS/python.sh $TOOLS/build.py $ONLINE "$INPUT_BACKEND" "$INPUT_SOC" "$INPUT_FOLDER"
    env:
      TOOLS: .rigci/onnx-qnn
      ONLINE: ${{ inputs.online && '--online' || '' }}
