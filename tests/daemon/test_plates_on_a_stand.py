"""A camera over a stand, where one dish after another is put in the same place."""

import numpy as np

from gramscope.simulator.plate import draw_plate


def test_each_dish_is_counted_once_however_alike(
    mosquitto, listen, make_daemon, stage, issa_bundle
):
    first, second = (draw_plate(["Escherichia coli"] * count).pixels for count in (3, 4))
    stage.view = first
    mosquitto.start()
    lab, daemon = listen(), make_daemon(model=issa_bundle, source=stage.url).start()
    daemon.wait_for_fields(1)
    stage.view = np.full_like(first, 30)
    daemon.wait_until(lambda status: status.view == "empty")
    stage.view = second
    finals = lab.wait("slide", 2, final=True)
    assert [each["plate"]["count"] for each in finals] == [3, 4]
    assert all(each["evidence"] for each in finals)
    assert daemon.wait_until(lambda s: s.view == "recorded").streams["field"].newest == 2
