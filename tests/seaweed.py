"""A real S3 store, SeaweedFS, for tests and benchmarks.

with Seaweed(folder) as store:
    Farm(..., storage=store.storage(), env=store.variables)
    store.kill(); store.start()    # an outage; or freeze() and thaw()

The `seaweed` fixture shares one, and `storage` gives a test a place of its own in it.
"""

import itertools
import os
from pathlib import Path

from tests.e2e.farm import Service
from tests.programs import need
from tests.waiting import accepts, free_port

BUCKET = "rigci"
PARTS = ("s3", "master", "volume", "filer")
VARIABLES = {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-of-the-store",
    "AWS_DEFAULT_REGION": "us-east-1",
    # The library must not look for credentials anywhere else.
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def remove_sockets(ports):
    """No flag moves these out of /tmp."""
    for part in PARTS:
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(
            missing_ok=True
        )


class Seaweed(Service):
    variables = VARIABLES

    def __init__(self, folder):
        folder = Path(folder)
        (folder / "data").mkdir(parents=True, exist_ok=True)
        names = [f"{part}.port" for part in PARTS]
        ports = set()
        while len(ports) < 2 * len(names):
            ports.add(free_port())
        flags = dict(zip([*names, *(f"{name}.grpc" for name in names)], ports, strict=True))
        self._ports = dict(flags)
        self.port = flags["s3.port"]
        self.url = f"http://127.0.0.1:{self.port}"
        flags |= {
            "dir": "data",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [need("weed"), "server", "-s3", *(f"-{k}={v}" for k, v in flags.items())]
        # For a second volume, a new master would keep all writes waiting for 10 s.
        env = VARIABLES | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        super().__init__(command, folder / "seaweed.log", self._takes_objects, env)
        self._places = itertools.count(1)

    def storage(self, endpoint=None):
        """The value of a server's `storage`, with a new prefix. `endpoint` may be a proxy's."""
        return {"url": f"s3://{BUCKET}/farm{next(self._places)}", "endpoint": endpoint or self.url}

    def client(self):
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name=VARIABLES["AWS_DEFAULT_REGION"],
            aws_access_key_id=VARIABLES["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=VARIABLES["AWS_SECRET_ACCESS_KEY"],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def keys(self, storage):
        """Of the objects in that place."""
        prefix = storage["url"].split("/", 3)[3] + "/"
        pages = (
            self.client().get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        )
        return [one["Key"] for page in pages for one in page.get("Contents", [])]

    def _takes_objects(self):
        from botocore.exceptions import BotoCoreError, ClientError

        if not accepts(self.port):
            return False
        client = self.client()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
        except (BotoCoreError, ClientError):
            return False
        return True

    def close(self):
        super().close()
        remove_sockets(self._ports)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
