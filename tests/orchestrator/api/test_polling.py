import asyncio
import itertools

from rigci.orchestrator.api.polling import wait_until
from rigci.orchestrator.store.database import RUN_FINISHED


def test_a_long_poll_ends_when_the_server_stops(rig):
    looks = itertools.count(1)

    def ready():
        look = next(looks)
        assert look <= 2, "it went on waiting"
        if look == 2:
            rig.farm.stopping.set()
        return False

    asyncio.run(wait_until(rig.farm, ready, 3600, RUN_FINISHED, every=0.01))
    assert next(looks) == 3
