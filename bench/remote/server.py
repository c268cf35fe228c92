"""A chat server that does no work: python -m remote.server CAPACITY SECONDS SPREAD. It prints its port.

It serves CAPACITY requests at once, each for about SECONDS, and queues the rest. It has no metrics. It is written on
bare epoll so that it is not what limits a client.
"""

import contextlib
import heapq
import json
import random
import select
import socket
import sys
import time
from collections import deque


def response(status: str, body: object) -> bytes:
    text = json.dumps(body)
    return f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


MESSAGE = {"role": "assistant", "content": "The wheel turns, and the mill grinds the corn."}
USAGE = {"prompt_tokens": 20, "completion_tokens": 12, "total_tokens": 32}
CHAT = response("200 OK", {"choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}], "usage": USAGE})
MODELS = response("200 OK", {"object": "list", "data": [{"id": "idle", "object": "model"}]})
MISSING = response("404 Not Found", {})


def is_whole(request: bytes) -> bool:
    head, blank_line, body = request.partition(b"\r\n\r\n")
    length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
    return bool(blank_line) and len(body) >= int(length or 0)


def serve(capacity: int, seconds: float, spread: float) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    poller = select.epoll()
    poller.register(listener, select.EPOLLIN)
    connections: dict[int, socket.socket] = {}
    unread: dict[int, bytes] = {}
    waiting: deque[tuple[float, socket.socket]] = deque()
    running: list[tuple[float, int, socket.socket]] = []
    chance = random.Random(1)

    def begin(start: float, connection: socket.socket) -> None:
        work = seconds * chance.lognormvariate(-spread * spread / 2, spread)
        heapq.heappush(running, (start + work, id(connection), connection))

    while True:
        for number, _ in poller.poll(max(running[0][0] - time.monotonic(), 0) if running else None):
            if number not in connections:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connections[connection.fileno()] = connection
                poller.register(connection, select.EPOLLIN)
                continue
            connection = connections[number]
            try:
                more = connection.recv(1 << 16)
            except ConnectionError:
                more = b""
            request = unread.pop(number, b"") + more
            if not more:
                connections.pop(number).close()
            elif not is_whole(request):
                unread[number] = request
            elif request.startswith(b"GET"):
                connection.sendall(MODELS if request.startswith(b"GET /v1/models") else MISSING)
            elif seconds == 0:
                connection.sendall(CHAT)
            elif len(running) < capacity:
                begin(time.monotonic(), connection)
            else:
                waiting.append((time.monotonic(), connection))
        while running and running[0][0] <= time.monotonic():
            end, _, connection = heapq.heappop(running)
            with contextlib.suppress(OSError):
                connection.sendall(CHAT)
            if waiting:
                arrival, connection = waiting.popleft()
                begin(max(end, arrival), connection)


if __name__ == "__main__":
    serve(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
