"""A client that times requests, one after another on one connection. Also runs in a sandbox."""

import argparse
import os
import socket
import ssl
import time


def connect(address: str, proxy: str | None) -> socket.socket:
    host, port = (proxy or address).split(":")
    made = socket.create_connection((host, int(port)), timeout=30)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if proxy:
        made.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
        require_200(read_until(made, b"\r\n\r\n"))
    return made


def read_until(connection: socket.socket, mark: bytes, data: bytes = b"") -> bytes:
    while mark not in data:
        more = connection.recv(1 << 16)
        if not more:
            raise ConnectionError(f"the reply ended early: {data!r}")
        data += more
    return data


def require_200(reply: bytes) -> None:
    if not reply.startswith(b"HTTP/1.1 200 "):
        raise ConnectionError(f"the reply was not 200: {reply!r}")


def microseconds(connection: socket.socket, request: bytes, timed: bytes, last: bytes) -> float:
    """Until `timed` has come. The reply ends with `last`."""
    started = time.perf_counter()
    connection.sendall(request)
    reply = read_until(connection, b"\r\n\r\n")
    require_200(reply)
    reply = read_until(connection, timed, reply)
    elapsed = time.perf_counter() - started
    read_until(connection, last, reply)
    return 1e6 * elapsed


# For each path: what is waited for, and what ends the reply.
MARKS = {"/small": (b"x" * 1024, b""), "/events": (b"}\n\n", b"\r\n0\r\n\r\n")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", choices=MARKS)
    parser.add_argument("count", type=int)
    parser.add_argument("seconds", type=float)
    for option in ("-connect", "-proxy", "-servername", "-host"):
        parser.add_argument(option)
    arguments = parser.parse_args()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    headers = f"Host: {arguments.host}\r\nAuthorization: Bearer {os.environ['KEY']}\r\n"
    request = f"GET {arguments.path} HTTP/1.1\r\n{headers}\r\n".encode()
    plain, times = connect(arguments.connect, arguments.proxy), list[float]()
    with context.wrap_socket(plain, server_hostname=arguments.servername) as connection:
        microseconds(connection, request, *MARKS[arguments.path])
        deadline = time.monotonic() + arguments.seconds
        while len(times) < 2 or (len(times) < arguments.count and time.monotonic() < deadline):
            times.append(microseconds(connection, request, *MARKS[arguments.path]))
    print(*times)


if __name__ == "__main__":
    main()
