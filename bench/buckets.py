"""Times a transcription from and to a local disk, and from and to MinIO behind a proxy that delays each request.

make bench-buckets BENCH_ARGS=CLIPS
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pyarrow.fs

ROOT = Path(__file__).resolve().parents[1]
KEY = "a-key-for-the-benchmark"


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": KEY, **quiet}
    command = [str(ROOT / ".env-servers/bin/minio"), "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]
    with subprocess.Popen([*command, "--quiet"], env=env) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster").close()
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def relay(source: socket.socket, target: socket.socket, delay: float) -> None:
    """Holds back the start of each answer."""
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            if data.startswith(b"HTTP/1.1 "):
                time.sleep(delay)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def proxy(listener: socket.socket, port: int, delay: float) -> None:
    while True:
        client = listener.accept()[0]
        server = socket.create_connection(("127.0.0.1", port))
        threading.Thread(target=relay, args=(client, server, 0), daemon=True).start()
        threading.Thread(target=relay, args=(server, client, delay), daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of recordings")
    parser.add_argument("--copies", type=int, default=4, help="of the folder, which make up the corpus")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--delay-ms", type=float, default=100)
    args = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

    with tempfile.TemporaryDirectory() as name, minio(folder := Path(name)) as port:
        address = f"http://127.0.0.1:{port}"
        store = pyarrow.fs.S3FileSystem(
            access_key=KEY, secret_key=KEY, region="us-east-1", endpoint_override=address, allow_bucket_creation=True
        )
        store.create_dir("bench")
        (folder / "in").mkdir()
        for copy in range(args.copies):
            for file in filter(Path.is_file, args.clips.iterdir()):
                (folder / f"in/{copy}-{file.name}").write_bytes(file.read_bytes())
                with store.open_output_stream(f"bench/in/{copy}-{file.name}", compression=None) as upload:
                    upload.write(file.read_bytes())

        listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=proxy, args=(listener, port, args.delay_ms / 1000), daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        env |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": KEY, "AWS_EC2_METADATA_DISABLED": "true"}
        env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"{'place':<8} {'rows':>6} {'elapsed_s':>10} {'whole command, s':>17}")
        for label, root in [("disk", name), ("bucket", "s3://bench")]:
            command = [str(ROOT / "build/bin/headrace"), "transcribe", f"{root}/in", "-o", f"{root}/out", "--json"]
            start = time.perf_counter()
            done = subprocess.run([*command, "--model", args.model], env=env, stdout=subprocess.PIPE, check=True)
            seconds = time.perf_counter() - start
            summary = json.loads(done.stdout)
            print(f"{label:<8} {summary['rows_processed']:>6} {summary['elapsed_s']:>10.2f} {seconds:>17.2f}")


if __name__ == "__main__":
    main()
