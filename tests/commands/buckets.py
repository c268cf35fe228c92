"""A real MinIO on loopback.

def test_rows_reach_a_bucket(transcribe, minio, clips):
    bucket = minio.new_bucket()
    transcribe(clips[0], "-o", f"s3://{bucket}/out", env=minio.env)
    assert minio.read_rows(f"{bucket}/out")
"""

import http.client
import itertools
import os
import socket
import subprocess
import time
from pathlib import Path

import pyarrow.fs
import pyarrow.parquet as pq
import pytest

BINARY = Path(__file__).resolve().parents[2] / ".env-servers/bin/minio"
KEY = "HFAKtestaccesskey"
SECRET = "a-secret-for-the-tests"


class Minio:
    """`env` points headrace at it, and `fs` is pyarrow's view of it. It keeps its port and its files across stop()."""

    def __init__(self, folder):
        assert BINARY.is_file(), f"{BINARY} is missing. Run make test."
        self.folder = Path(folder)
        with socket.create_server(("127.0.0.1", 0)) as free, socket.create_server(("127.0.0.1", 0)) as other:
            self.port, self._console_port = free.getsockname()[1], other.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            **{name: None for name in os.environ if name.startswith("AWS_")},
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.fs = pyarrow.fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=self.url,
            allow_bucket_creation=True,
            allow_bucket_deletion=True,
        )
        self._process = None
        self._numbers = itertools.count()

    def start(self):
        """Returns once it serves. Does nothing if it is running."""
        if self._process:
            return
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        env = {
            "HOME": str(self.folder),
            "PATH": os.environ["PATH"],
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        addresses = ["--address", f"127.0.0.1:{self.port}", "--console-address", f"127.0.0.1:{self._console_port}"]
        with (self.folder / "log").open("a") as log:
            command = [BINARY, "server", self.folder / "data", "--quiet", *addresses]
            self._process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while not self._ready():
            assert self._process.poll() is None, (self.folder / "log").read_text()
            assert time.monotonic() < deadline, "MinIO did not start"
            time.sleep(0.05)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def new_bucket(self):
        name = f"bucket-{next(self._numbers)}"
        self.fs.create_dir(name)
        return name

    def put(self, path, data):
        """Here and below, a path is bucket/key."""
        with self.fs.open_output_stream(path, compression=None) as file:
            file.write(data)

    def get(self, path):
        with self.fs.open_input_file(path) as file:
            return file.read()

    def upload(self, folder, path):
        for file in Path(folder).rglob("*"):
            if file.is_file():
                self.put(f"{path}/{file.relative_to(folder)}", file.read_bytes())

    def names(self, path):
        """The files under a folder at any depth, relative to it and sorted."""
        found = self.fs.get_file_info(pyarrow.fs.FileSelector(path, recursive=True, allow_not_found=True))
        return sorted(info.path.removeprefix(f"{path}/") for info in found if info.is_file)

    def read_rows(self, path):
        """As the fixture read_rows does for a local folder."""
        parts = [pyarrow.BufferReader(self.get(f"{path}/{n}")) for n in self.names(path) if n.startswith("part-")]
        rows = [row for part in parts for row in pq.ParquetFile(part).read().to_pylist()]
        return sorted(rows, key=lambda row: row["id"])

    def _ready(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()


@pytest.fixture(scope="session")
def minio_process(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


@pytest.fixture
def minio(minio_process):
    """The session's MinIO, started again if the test before left it stopped."""
    minio_process.start()
    return minio_process
