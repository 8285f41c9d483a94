"""Photographs of plates, saved into the watched folder."""

from PIL import Image

import gramscope
from gramscope.simulator.plate import draw_plate


def test_a_large_jpeg_is_counted_as_classify_counts_it(mosquitto, listen, make_daemon, issa_bundle):
    mosquitto.start()
    lab, daemon = listen(), make_daemon(model=issa_bundle)
    daemon.inbox.mkdir(exist_ok=True)
    photograph = daemon.inbox / "plate.jpg"
    Image.fromarray(draw_plate(["Escherichia coli"] * 6).pixels).resize((2700, 2400)).save(
        photograph
    )
    daemon.start()
    [field] = lab.wait("field", 1)
    alone = gramscope.load(issa_bundle).classify(photograph).model_dump(mode="json")
    assert len(field["colonies"]) == 6
    assert (field["colonies"], field["focus"]) == (alone["colonies"], alone["focus"])
