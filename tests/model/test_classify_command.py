import csv
import json
import os

import numpy as np
import pytest
from PIL import Image

from gramscope.demo import DEMO_BUNDLE
from rig.fields import RODS, YEAST, encoded, save_fields


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "007"
    save_fields(folder, RODS, 3)
    for clutter in ("Thumbs.db", ".hidden.jpg", "._field-0.jpg", "notes.txt"):
        (folder / clutter).write_text("not an image")
    return folder


def test_a_bad_file_gets_its_own_line_and_the_rest_go_on(cli, folder):
    (folder / "cut.JPG").write_bytes(encoded(RODS)[:9000])
    Image.open(folder / "field-0.jpg").convert("L").save(folder / "grey.png")
    (folder / os.fsdecode(b"latin-\xe4.jpg")).write_bytes(encoded(YEAST))
    done = cli("classify", DEMO_BUNDLE, folder, folder / "absent.tif", "--json", status=1)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["label"] for result in results] == [None, RODS, RODS, RODS, None, YEAST, None]
    causes = [result["error"] for result in results if result["outcome"] == "error"]
    assert all(
        word in cause for word, cause in zip(["truncated", "grey", "No such"], causes, strict=True)
    )
    assert "3 of 7" in done.stderr


def test_the_table_and_overlays(cli, folder, tmp_path):
    save_fields(folder / "again", YEAST)
    done = cli("classify", DEMO_BUNDLE, folder, "--overlay", tmp_path / "overlays")
    assert done.stdout.count("identified") == 4 and "Gram-negative rods" in done.stdout
    assert "Demo model" in done.stderr
    overlays = sorted((tmp_path / "overlays").iterdir())
    assert len(overlays) == 4
    drawn, original = Image.open(overlays[-1]), Image.open(folder / "field-2.jpg")
    assert np.abs(np.array(drawn, int) - original)[:2].mean() > 50


def test_overlays_left_in_a_folder_are_not_read_as_fields(cli, folder):
    first = cli("classify", DEMO_BUNDLE, folder, "--json", "--overlay", folder)
    assert list(folder.glob("*.overlay.jpg"))
    assert cli("classify", DEMO_BUNDLE, folder, "--json").stdout == first.stdout


def test_csv_keeps_a_file_name_from_running_as_a_formula(cli, folder):
    (folder / "field-0.jpg").rename(folder / "=1+1,x.jpg")
    done = cli("classify", DEMO_BUNDLE, "=1+1,x.jpg", "--csv", cwd=folder)
    [row] = csv.DictReader(done.stdout.splitlines())
    assert (row["source"], row["label"]) == ("'=1+1,x.jpg", RODS)


def test_each_folder_is_a_slide(cli, folder, tmp_path, model):
    save_fields(tmp_path / "empty", None, 3)
    done = cli("classify", DEMO_BUNDLE, "--slide", folder, tmp_path / "empty", "--json")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["slide_id"], first["fields_examined"], first["final"]) == ("007", 3, True)
    assert [organism["label"] for organism in first["organisms"]] == [RODS]
    assert first["model_sha256"] == model.sha256
    assert "too few fields" in second["summary"].lower()
    assert "research use" in cli("classify", DEMO_BUNDLE, "--slide", folder).stdout.lower()


def test_a_folder_without_images_is_an_error(cli, tmp_path):
    assert "holds no" in cli("classify", DEMO_BUNDLE, tmp_path, status=2).stderr
