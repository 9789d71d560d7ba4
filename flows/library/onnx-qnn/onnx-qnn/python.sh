#!/bin/sh
# Runs a script with the first Python that has ONNX Runtime: the one on PATH, else rigci's own.

# Jobs share the machine, and NumPy would start a busy thread for each core in each of them.
export OPENBLAS_NUM_THREADS="${OPENBLAS_NUM_THREADS:-1}"
found='import importlib.util, sys; sys.exit(not importlib.util.find_spec("onnxruntime"))'
for python in python3 "${RIGCI_PYTHON:-python}"; do
    if "$python" -c "$found" 2>/dev/null; then
        exec "$python" -B "$@"
    fi
done
echo "error: no Python here has ONNX Runtime; run: pip install numpy onnx onnxruntime" >&2
exit 1
