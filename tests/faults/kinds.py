"""The faults. Each lasts for a `with` block, and is mended when the block ends."""

from contextlib import contextmanager

from tests.waiting import until


@contextmanager
def _killed(lab, service):
    lab.stopped.add(service)
    service.kill()
    yield
    service.start(wait=False)
    lab.stopped.remove(service)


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
def _unplugged(host):
    host.unplug()
    try:
        yield
    finally:
        host.plug()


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
    return _killed(lab, lab.farm.redis)


def redis_frozen(lab):
    return _frozen(lab.farm.redis)


@contextmanager
def redis_wiped(lab):
    lab.farm.redis.wait_until_ready()
    with lab.redis() as client:
        client.flushall()
        yield
        client.flushall()


def _next_victim(lab):
    """The servers take turns. The workers are sent to the other, if there is one."""
    lab.servers.append(lab.servers.pop(0))
    lab.route_to(lab.servers[0])
    return lab.servers[-1]


def server_killed(lab):
    return _killed(lab, _next_victim(lab))


def server_partitioned(lab):
    """From the workers, the database, Redis and the store."""
    return _unplugged(_next_victim(lab).host)


def store_killed(lab):
    return _killed(lab, lab.store)


def store_frozen(lab):
    return _frozen(lab.store)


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
    return _skewed(lab.servers[0].clock, seconds)


def worker_killed(lab, station):
    return _killed(lab, station.service)


def worker_frozen(lab, station):
    return _frozen(station.service)


def worker_partitioned(lab, station):
    return _unplugged(station.service.host)


def worker_cut_from_server(lab, station, silently=False):
    return _cut(station.to_server, silently=silently)


def worker_cut_from_redis(lab, station, silently=False):
    return _cut(station.to_broker, silently=silently)


def worker_cut_from_both(lab, station, silently=False):
    return _cut(station.to_server, station.to_broker, silently=silently)


def worker_disk_full(lab, station):
    return _full(lab, lab.folder / station.name)


def worker_clock_skewed(lab, station, seconds):
    return _skewed(station.service.clock, seconds)


@contextmanager
def worker_answers_lost(lab, station):
    """The server acts on the next request of each kind, and the worker never hears of it."""
    for route in ("/claim", "/log", "/tries", "/blobs/", "/finish"):
        station.to_server.break_once(route)
    yield


@contextmanager
def worker_upgraded(lab, station):
    """A signal drains it, as its supervisor's would."""
    lab.stopped.add(station.service)
    station.service.terminate()
    yield
    station.service.wait()
    lab.release.replace(station.service)
    station.service.start(wait=False)
    lab.stopped.remove(station.service)


def settle(lab):
    """Wait until every worker takes jobs again."""

    def all_online():
        return all(worker["state"] == "online" for worker in lab.patiently(lab.client.workers))

    until(all_online, what="every worker to be online")
