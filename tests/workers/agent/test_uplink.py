import io
from types import SimpleNamespace

import pytest

from rigci.workers.agent import uplink


@pytest.mark.parametrize(("bytes_a_second", "longest"), [(30_000, 128 << 10), (10**9, 1 << 20)])
def test_only_a_quick_link_gets_long_writes(monkeypatch, bytes_a_second, longest):
    file, size, buffered = io.BytesIO(bytes(64 << 20)), 64 << 20, 16 << 20
    clock = SimpleNamespace(monotonic=lambda: max(file.tell() - buffered, 0) / bytes_a_second)
    monkeypatch.setattr(uplink, "time", clock)
    sizes = list(map(len, uplink.FileBody(file, size, lambda: False)))
    assert (sum(sizes), max(sizes)) == (size, longest)
