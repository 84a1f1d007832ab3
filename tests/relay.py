"""A TCP relay on loopback, between an operator and the API server, that fails on demand."""

import contextlib
import secrets
import socket
import threading
from urllib.parse import urlsplit


class Relay:
    def __init__(self, api, token=None):
        self._upstream = ("127.0.0.1", urlsplit(api.url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._lock = threading.Lock()
        self._sockets, self._silenced, self._is_cut = set(), set(), False
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        user = {"token": token or api.token}
        self.kubeconfig = api.write_kubeconfig(secrets.token_hex(4), user, self.url)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection, and each new one until `mend`."""
        with self._lock:
            self._is_cut = True
            for end in self._sockets:
                _hang_up(end)

    def mend(self):
        self._is_cut = False

    def silence(self):
        """The open connections stay open and carry nothing, as when a NAT has forgotten them."""
        with self._lock:
            self._silenced |= self._sockets

    def close(self):
        self.cut()
        _hang_up(self._listener)
        self._listener.close()
        for end in self._silenced:
            end.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        server = socket.socket()
        with self._lock:
            self._sockets |= {client, server}
        with contextlib.suppress(OSError):
            server.connect(self._upstream)
            if not self._is_cut:
                back = threading.Thread(target=self._pump, args=(server, client), daemon=True)
                back.start()
                self._pump(client, server)
                back.join()
        with self._lock:
            for end in {client, server} - self._silenced:
                self._sockets.remove(end)
                end.close()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
