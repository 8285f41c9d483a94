import itertools
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest


class Stream(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            for flicker in itertools.cycle((0, 1, 2)):
                if self.server.unplugged:
                    return
                jpeg = cv2.imencode(".jpg", self.server.view[..., ::-1] + flicker)[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.05)

    def log_message(self, *_):
        pass


@pytest.fixture
def stage():
    """A network camera that shows `view` for as long as the test leaves it there."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        server.url, server.unplugged = f"http://127.0.0.1:{server.server_port}/", False
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.unplugged = True
        server.shutdown()
