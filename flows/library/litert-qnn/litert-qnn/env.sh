# Sourced by the steps that call Bazel.

: "${QNN_SDK_ROOT:?is not set; point it at the QNN SDK in the environment of the worker}"

# Without this LiteRT builds against an SDK that it downloads, and then refuses older libraries.
export LITERT_QAIRT_SDK="$QNN_SDK_ROOT"

options=(-c opt --cxxopt=--std=c++17 --nocheck_visibility --disk_cache="$RIGCI_CACHE/bazel")
