"""What an editable install puts on Python's path. It gives way to the clone's own `rigci`.

With the clone itself on the path, `flows`, `workers` and `tests` would be installed too.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location(__name__, Path(__file__).parents[3] / "rigci" / "__init__.py")
sys.modules[__name__] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
