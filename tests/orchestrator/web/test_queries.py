from contextlib import closing

from benchmarks.pages.visits import pages, visitor
from benchmarks.pages.world import Size, fill, open_farm

SMALL = Size(runs=8, results=64, tests=2, failures=1, artifacts=1, log=1000)
LARGER = Size(runs=70, results=2000, tests=300, failures=80, artifacts=300, log=200_000)


def test_no_page_asks_more_queries_of_more_data(tmp_path):
    counts = []
    for size in (SMALL, LARGER):
        with closing(open_farm(tmp_path / str(size.runs))) as farm:
            fill(farm, size)
            with visitor(farm) as visit:
                counts.append({name: visit(path)[1] for name, path in pages(farm).items()})
    assert counts[0] == counts[1]
    assert 0 < max(counts[1].values()) <= 10
