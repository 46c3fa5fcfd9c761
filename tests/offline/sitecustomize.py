"""Loaded by every Python process of the test suite: blocks and records any use of the network
beyond loopback, so that the suite fails even where a library swallows the error."""

import ipaddress
import os
import sys


def is_local(host):
    try:
        return ipaddress.ip_address(host.split("%")[0]).is_loopback
    except ValueError:
        return host in ("localhost", os.uname().nodename)


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if isinstance(host, str) and not is_local(host):
        with open(os.environ["KNNLAB_NETWORK_LOG"], "a") as log:  # noqa: PTH123
            print(event, repr(host), os.environ.get("PYTEST_CURRENT_TEST"), sys.argv[:3], file=log)
        raise OSError(f"The tests allow no network beyond loopback: {event} {host}")


if "KNNLAB_NETWORK_LOG" in os.environ:
    sys.addaudithook(watch)
