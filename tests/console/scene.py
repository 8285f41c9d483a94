import uuid

from console.messages import Journal, topic_of
from rig.broker import Listener
from rig.waiting import wait_for


class Scene:
    """A running console, and one device's voice on its broker."""

    def __init__(self, console, broker):
        self.console, self.broker, self.http = console, broker, console.http
        self.journal = Journal(f"bench-{uuid.uuid4().hex[:6]}")
        self.device = self.journal.device_id
        self.lab = Listener(broker.port, self.device)

        def is_heard():
            self.send(self.journal.status())
            return self.http.get(f"/bench/{self.device}").is_success

        wait_for(is_heard, console.log)

    def send(self, *messages):
        for message in messages:
            self.lab.publish(topic_of(message), message.encode())

    def examine(self, slide_id, *findings, **details):
        """The path of the slide's page."""
        messages = self.journal.slide(slide_id, *findings, **details)
        self.send(*messages)
        return self.path_of(messages[-1])

    def path_of(self, report):
        def is_stored():
            return any(s["report"]["id"] == report.id for s in self.slides())

        wait_for(is_stored, self.console.log)
        return self.console.slide_paths(self.device)[0]

    def slides(self, **search):
        return self.console.slides(device=self.device, **search)

    def review(self, path, action, status=303, **details):
        response = self.http.post(path, data={"action": action, "reviewer": "Day shift"} | details)
        assert response.status_code == status, response.text
        return response.text
