import ssl
from contextlib import ExitStack

import tomli

from gramscope.updates.enrolment import join_site
from gramscope_fleet.site import Site
from rig.broker import Listener, Mosquitto
from rig.daemon import Daemon


class Lab(ExitStack):
    """A site whose own Mosquitto config, with TLS and its access list, runs on loopback."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.broker = folder, Mosquitto(folder)
        self.site = Site.set_up(folder / "site", ["127.0.0.1"], self.broker.port, "127.0.0.1")
        self.broker.config = self.site.mosquitto.config
        self.callback(self.broker.stop)
        self.broker.start()

    def enrol(self, name, *, again=False, **settings):
        """A daemon that is not yet started."""
        enrolment = self.site.enroll(name, self.folder / f"{name}.enrolment", again=again)
        join_site(enrolment, self.folder / name)
        joined = tomli.loads((self.folder / name / "gramscope.toml").read_text())
        # With one variant, there is less to try at each update.
        daemon = Daemon(self.folder / name, **joined | {"variant": "int8"} | settings)
        self.callback(daemon.check_and_kill)
        return daemon

    def listen(self, device_id="bench", login=None):
        """As the server, unless given another login."""
        server = self.site.broker_settings()
        login = login or (server.username, server.read_password())
        tls = ssl.create_default_context(cafile=server.ca_file)
        listener = Listener(self.broker.port, device_id, login=login, tls=tls)
        self.callback(listener.close)
        return listener
