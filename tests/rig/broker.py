import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import uuid

from paho.mqtt import client as mqtt

from rig.waiting import wait_for

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Mosquitto:
    """A broker on loopback that remembers nothing across a restart."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config, self._log = folder / "mosquitto.conf", folder / "mosquitto.log"
        self.process = None
        self.configure("allow_anonymous true")

    def configure(self, *lines):
        """`lines` follow the listener's."""
        self.use("\n".join([f"listener {self.port} 127.0.0.1", *lines]))

    def use(self, config):
        # Started by root, it would become a user who can't read the test's folder.
        self.config.write_text(f"user {getpass.getuser()}\n{config}\n")

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stdout=log, stderr=log)
        wait_for(self._is_listening, self._log.read_text)
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _is_listening(self):
        assert self.process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Listener:
    """A lab's own subscriber, which knows only docs/mqtt.md. It never asks for a replay."""

    def __init__(self, port, device_id="bench", *, login=None, tls=None):
        self._prefix, self._heard = f"gramscope/{device_id}/", []
        subscribed = threading.Event()
        self.client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        if login:
            client.username_pw_set(*login)
        if tls:
            client.tls_set_context(tls)
        client.reconnect_delay_set(0.1, 0.2)
        client.on_connect = lambda *_: client.subscribe(f"{self._prefix}#", 1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: self._heard.append(message)
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_for(subscribed.is_set)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def raw(self, name):
        return [message for message in list(self._heard) if message.topic == self._prefix + name]

    def heard(self, name, **wanted):
        payloads = (json.loads(message.payload) for message in self.raw(name))
        return [p for p in payloads if all(p.get(key) == value for key, value in wanted.items())]

    def wait(self, name, count=1, **wanted):
        """All such messages, once there are at least `count`."""
        wait_for(lambda: len(self.heard(name, **wanted)) >= count, lambda: self.heard(name)[-3:])
        return self.heard(name, **wanted)

    def publish(self, name, payload, **options):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        self.client.publish(self._prefix + name, payload, qos=1, **options).wait_for_publish(30)

    def command(self, action, **details):
        request_id = details.pop("id", None) or str(uuid.uuid4())
        earlier = len(self.heard("reply", id=request_id))
        self.publish("command", {"id": request_id, "action": action, **details})
        return self.wait("reply", earlier + 1, id=request_id)[-1]
