"""The back ends of the onnx-qnn stack that this environment can run."""

import os
from importlib.util import find_spec

import pytest

from tests.programs import missing


def need_backend(backend):
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        missing("the demo extra")
    if backend == "qnn" and not find_spec("onnxruntime_qnn"):
        if os.environ.get("QNN") == "1":
            pytest.fail("QNN=1, but the qnn extra is not installed")
        pytest.skip("the qnn extra is opt-in; `make test QNN=1` installs it")
