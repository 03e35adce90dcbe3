"""Real FTP and S3 servers on loopback."""

import logging
import threading

import botocore.session
import pytest
from moto.server import ThreadedMotoServer
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer


@pytest.fixture
def ftp(tmp_path):
    """The URI of the folder ``ftp``."""
    (root := tmp_path / "ftp").mkdir()
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer()})
    handler.authorizer.add_user("user", "secret", str(root), perm="elradfmw")
    server, has_ended = FTPServer(("127.0.0.1", 0), handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not has_ended.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    yield f"ftp://user:secret@127.0.0.1:{server.address[1]}"
    has_ended.set()
    thread.join()


class Bucket:
    def __init__(self, name, url):
        self.name, self.uri = name, f"s3://{name}"
        keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
        self.settings = {key.upper(): value for key, value in keys.items()}
        self.settings |= {"AWS_ENDPOINT_URL": url, "AWS_REGION_NAME": "us-east-1"}
        self._client = botocore.session.get_session().create_client(
            "s3", "us-east-1", endpoint_url=url, **keys
        )
        self._client.create_bucket(Bucket=name)

    def download(self, folder):
        folder.mkdir()
        for each in self._client.list_objects_v2(Bucket=self.name).get("Contents", ()):
            body = self._client.get_object(Bucket=self.name, Key=each["Key"])["Body"]
            (folder / each["Key"]).write_bytes(body.read())


@pytest.fixture
def bucket():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    port = server.get_host_and_port()[1]
    yield Bucket(f"items{port}{threading.get_native_id()}", f"http://127.0.0.1:{port}")
    server.stop()
