"""Stands between a worker and the API, as API Gateway does, and fails as told."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

REFUSE, HANG_UP, SWALLOW = "refuse", "hang up", "swallow"


class Gateway(ThreadingHTTPServer):
    """before(path) may give REFUSE. after(path, reply) may give HANG_UP, or SWALLOW for no answer at all."""

    daemon_threads = True

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.api = httpx.Client(base_url=api, timeout=60, trust_env=False)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.before = self.after = lambda *_: None
        self.closing = threading.Event()
        self.refusal = 502
        self.paths, self.ports = [], []
        self.events_in_a_connection = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Killed workers and a stopped API break connections."""

    def once(self, action, route, holding=b""):
        """Does that to the next reply of the route that holds the text. The event is set once it has."""
        done = threading.Event()

        def after(path, reply):
            if route in path and holding in reply and not done.is_set():
                done.set()
                return action

        self.after = after
        return done


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        gateway.paths.append(self.path)
        gateway.ports.append(self.client_address[1])
        if gateway.before(self.path) == REFUSE:
            return self.answer(gateway.refusal, "application/json", b'{"message": "Internal server error"}')
        with gateway.api.stream(self.command, self.path, content=body, headers=dict(self.headers)) as response:
            if self.path.endswith("/events"):
                return self.relay_events(response)
            reply = response.read()
        action = gateway.after(self.path, reply)
        if action == SWALLOW:
            gateway.closing.wait()
        if action:
            self.close_connection = True
        else:
            self.answer(response.status_code, response.headers.get("content-type", ""), reply)

    def relay_events(self, response):
        """Cuts the stream in the middle of the event after the last that it allows."""
        self.send_response(200)
        self.end_headers()
        self.close_connection, left = True, self.server.events_in_a_connection
        *events, _ = response.read().split(b"\n\n")
        self.wfile.write(b"".join(event + b"\n\n" for event in events[:left]) + b"".join(events[left : left + 1])[:-5])

    def answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = relay

    def log_message(self, *_):
        pass
