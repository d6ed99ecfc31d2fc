"""A TCP proxy on loopback that injects faults between keyjoin and a real server."""

import contextlib
import select
import socket
import threading
import time

from testbed.server import HOST


class Proxy:
    def __init__(self, target_port, port=0):
        self.target_port = target_port
        self.listener = socket.create_server((HOST, port))
        self.port = self.listener.getsockname()[1]
        self.is_down = False
        """Connections are dropped as they come, and when they next carry data."""
        self.is_silent = False
        """Requests are swallowed. A connection that lost bytes stays silent, as TCP delivers nothing after a gap."""
        self.swallowed_bytes = 0
        self.cuts = []
        """Each cuts one connection, once the server has sent that many more bytes."""
        self.cuts_made = 0
        self.delays_s = []
        """Each holds one piece of a reply back for that long."""
        self.delays_made = 0
        self.lose_reply_to = []
        """Each lets one request that holds these bytes through, and cuts the connection in place of its reply."""
        self.replies_lost = 0
        self._lock = threading.Lock()
        self._is_closed = False
        self._threads = [threading.Thread(target=self._accept)]

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *_):
        self._is_closed = True
        self.listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                thread = threading.Thread(target=self._relay, args=[self.listener.accept()[0]])
                thread.start()
                self._threads.append(thread)

    def _allowance(self, size):
        """How much of a reply may pass."""
        with self._lock:
            if not self.cuts:
                return size
            if self.cuts[0] >= size:
                self.cuts[0] -= size
                return size
            self.cuts_made += 1
            return self.cuts.pop(0)

    def _delay(self):
        with self._lock:
            self.delays_made += bool(self.delays_s)
            seconds = self.delays_s.pop(0) if self.delays_s else 0
        if seconds:
            time.sleep(seconds)

    def _loses_reply_to(self, request):
        with self._lock:
            loses = bool(self.lose_reply_to) and self.lose_reply_to[0] in request
            self.lose_reply_to = self.lose_reply_to[loses:]
            self.replies_lost += loses
            return loses

    def _relay(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection((HOST, self.target_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            loses_reply = has_gap = False
            while not self._is_closed:
                for sender in select.select([client, server], [], [], 0.1)[0]:
                    data = sender.recv(65536)
                    if not data or self.is_down:
                        return
                    if sender is server:
                        if loses_reply and not data.startswith(b"HTTP/1.1 100"):
                            return
                        self._delay()
                        allowed = self._allowance(len(data))
                        client.sendall(data[:allowed])
                        if allowed < len(data):
                            return
                    elif self.is_silent or has_gap:
                        has_gap = True
                        self.swallowed_bytes += len(data)
                    else:
                        loses_reply = loses_reply or self._loses_reply_to(data)
                        server.sendall(data)
