import pytest

from gramscope.simulator.plate import write_plate_set


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    """Twelve simulated pure cultures of two species, with COCO annotations."""
    folder = tmp_path_factory.mktemp("plates")
    write_plate_set(folder)
    return folder


@pytest.fixture(scope="session")
def issa_bundle(command, plates, tmp_path_factory):
    """The plate model that is quickest to make."""
    run = tmp_path_factory.mktemp("issa")
    (run / "small.toml").write_text('base = "issa"\niterations = 10\ndish_px = 384')
    command("train", plates, "--out", run, "--recipe", run / "small.toml")
    command("export", run, "--out", run / "model.gsm")
    return run / "model.gsm"
