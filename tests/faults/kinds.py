"""The faults. Each lasts for a `with` block, and is mended when the block ends."""

from contextlib import contextmanager

from tests.waiting import until


@contextmanager
def _killed(service):
    service.kill()
    yield
    service.start(wait=False)


@contextmanager
def _frozen(service):
    service.freeze()
    try:
        yield
    finally:
        service.thaw()


@contextmanager
def _cut(*proxies, silently):
    for proxy in proxies:
        proxy.stall() if silently else proxy.cut()
    try:
        yield
    finally:
        for proxy in proxies:
            proxy.heal()


@contextmanager
def _full(lab, folder):
    lab.disks.fill(folder)
    try:
        yield
    finally:
        lab.disks.free(folder)


@contextmanager
def _skewed(clock, seconds):
    clock.skew(seconds)
    try:
        yield
    finally:
        clock.skew(0)


def redis_killed(lab):
    return _killed(lab.farm.redis)


def redis_frozen(lab):
    return _frozen(lab.farm.redis)


@contextmanager
def redis_wiped(lab):
    lab.farm.redis.wait_until_ready()
    with lab.redis() as client:
        client.flushall()
        yield
        client.flushall()


@contextmanager
def server_killed(lab):
    """The one that the workers talk to. They are sent to the other, if there is one."""
    victim = lab.servers.pop(0)
    lab.servers.append(victim)
    lab.route_to(lab.servers[0])
    with _killed(victim):
        yield


@contextmanager
def database_restarted(lab):
    lab.postgres.stop()
    try:
        yield
    finally:
        lab.postgres.start()


def server_disk_full(lab):
    return _full(lab, lab.folder / "data")


def server_clock_skewed(lab, seconds):
    return _skewed(lab.server_clock, seconds)


def worker_killed(lab, station):
    return _killed(station.service)


def worker_frozen(lab, station):
    return _frozen(station.service)


def worker_cut_from_server(lab, station, silently=False):
    return _cut(station.to_server, silently=silently)


def worker_cut_from_redis(lab, station, silently=False):
    return _cut(station.to_broker, silently=silently)


def worker_cut_from_both(lab, station, silently=False):
    return _cut(station.to_server, station.to_broker, silently=silently)


def worker_disk_full(lab, station):
    return _full(lab, lab.folder / station.name)


def worker_clock_skewed(lab, station, seconds):
    return _skewed(station.clock, seconds)


@contextmanager
def worker_answers_lost(lab, station):
    """The server acts on the next request of each kind, and the worker never hears of it."""
    for route in ("/claim", "/log", "/tries", "/blobs/", "/finish"):
        station.to_server.break_once(route)
    yield


def settle(lab):
    """Wait until every worker takes jobs again."""

    def all_online():
        return all(worker["state"] == "online" for worker in lab.patiently(lab.client.workers))

    until(all_online, what="every worker to be online")
