# Sourced by the steps that build or test ExecuTorch.

: "${QNN_SDK_ROOT:?is not set; point it at the QNN SDK in the environment of the worker}"
if [ "$(basename "$PWD")" != executorch ]; then
    echo "error: ExecuTorch builds only in a folder named executorch; give the repository that name" >&2
    exit 1
fi

export PYTHONPATH="$(dirname "$PWD")${PYTHONPATH:+:$PYTHONPATH}"
export FLATC_EXECUTABLE="$PWD/build-x86/third-party/flatc_ep/bin/flatc"
export LD_LIBRARY_PATH="$QNN_SDK_ROOT/lib/x86_64-linux-clang:$PWD/build-x86/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

# Prints the tests of a class that rigci asks for on a retry or a base run, or else the class.
selected() {
    grep -os "$1\.[A-Za-z0-9_]*\$" "${RIGCI_TESTS:-/dev/null}" || echo "$1"
}
