"""Names all the packages that the delegate's tests import and this Python lacks."""

import sys
from importlib.util import find_spec

NEEDED = (
    "torch torchao torchvision torchaudio transformers timm torchsr pandas graphviz pydot cpuinfo"
)

if missing := [name for name in NEEDED.split() if not find_spec(name)]:
    sys.exit(
        f"error: the worker's python lacks {', '.join(missing)}; in a checkout of ExecuTorch, run "
        "./install_executorch.sh and pip install -r backends/qualcomm/requirements.txt, "
        "and then pip uninstall executorch, so that the tests import the change"
    )
