"""Running unattended: systemd, the state folder, quotas, a full disk and the demo."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from gramscope.daemon.machine import temperature_c
from rig.disk import can_mount
from rig.fields import RODS, YEAST, save_fields
from rig.waiting import PATIENCE_S, wait_for


def test_systemd_hears_of_readiness_progress_and_problems(make_daemon, cli, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("sd") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(PATIENCE_S)

        def hear(beginning):
            return wait_for(lambda: (m := systemd.recv(4096).decode()).startswith(beginning) and m)

        daemon = make_daemon(environment={"NOTIFY_SOCKET": address}).launch()
        hear("READY=1")
        assert daemon.ask("status").status.state == "online"
        assert "can't be reached" in hear("STATUS=mqtt")
        hear("WATCHDOG=1")
        hear("WATCHDOG=1")
        assert "another daemon" in cli("run", "--config", daemon.config, status=2).stderr
        assert daemon.ask("status").ok
        daemon.stop()
        hear("STOPPING=1")


def test_quotas_evict_the_oldest_images_and_never_a_result_that_is_owed(make_daemon):
    daemon = make_daemon(image_quota_gb=0.0004, replay_days=0)
    save_fields(daemon.inbox / "1", RODS, 3)
    save_fields(daemon.inbox / "2", YEAST, 3)
    daemon.start().wait_for_fields(6)
    images = daemon.state_dir / "images"
    wait_for(lambda: list(images.glob("000000000006-*")))
    status = daemon.wait_until(lambda s: s.image_bytes <= 400_000 and s.last_frame_age_s > 1.5)
    kept = sorted(int(path.name[:12]) for path in images.iterdir())
    assert kept[0] > 1 and kept == list(range(kept[0], 7))
    assert (status.streams["field"].oldest, status.backlog) == (1, 12)


def test_a_full_disk_stops_intake_loudly_and_it_recovers(
    mosquitto, listen, make_daemon, small_disk
):
    daemon = make_daemon(disk=small_disk, image_quota_gb=0)
    save_fields(daemon.inbox, RODS, 2, name="before")
    daemon.start().wait_for_fields(2)
    daemon.stop()
    small_disk.fill()
    save_fields(daemon.inbox, RODS, 2, name="during")
    mosquitto.start()
    lab = listen()

    daemon.start()
    status = lab.wait("status", disk_full=True)[-1]
    assert "is full" in status["problems"][0] and status["streams"]["field"]["newest"] == 2
    lab.wait("field", 2)
    wait_for(lambda: "is full" in daemon.log())
    small_disk.fill()
    assert "is full" in daemon.ask("start_slide", "A").error

    small_disk.free()
    fields = lab.wait("field", 4)
    assert len({field["source"] for field in fields}) == 4
    daemon.wait_until(lambda status: not status.problems and status.backlog == 0)


def test_no_result_is_lost_or_doubled_in_a_short_chaos_run(mosquitto, need):
    need(can_mount(), "unshare, and permission to make a user namespace")
    script = Path(__file__).parents[2] / "benchmarks" / "chaos.py"
    command = [sys.executable, script, "--files", "150", "--kills", "3", "--restarts", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "150 of 150 files have exactly one result id" in done.stdout


@pytest.mark.parametrize(("readings", "hottest"), [([], None), (["41500\n", "", "55250\n"], 55.25)])
def test_the_temperature_is_that_of_the_hottest_sensor_that_answers(tmp_path, readings, hottest):
    for number, reading in enumerate(readings):
        (tmp_path / f"thermal_zone{number}").mkdir()
        (tmp_path / f"thermal_zone{number}" / "temp").write_text(reading)
    assert temperature_c(tmp_path) == hottest
