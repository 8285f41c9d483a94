"""The main job on real DIBaS frames: train, quantize, classify in the daemon, publish."""

import shutil

SPECIES = ("Bacteroides fragilis", "Lactobacillus casei", "Staphylococcus saprophyticus")


def test_real_frames_reach_a_subscriber_through_an_int8_model(
    command, shared_data, recipe_file, mosquitto, listen, make_daemon, tmp_path
):
    held_out = {}
    for species in SPECIES:
        held_out[species], *others = sorted((shared_data / "dibas8" / species).iterdir())[:7]
        (tmp_path / "data" / species).mkdir(parents=True)
        for image in others:
            shutil.copy(image, tmp_path / "data" / species)
    recipe = recipe_file("epochs = 3\nmin_epoch_patches = 1200\nexport_patches = 600")
    command("train", tmp_path / "data", "--out", tmp_path / "run", "--recipe", recipe)
    command("export", tmp_path / "run", "--out", tmp_path / "model.gsm", "--variant", "int8")

    mosquitto.start()
    subscriber, daemon = listen(), make_daemon(model=tmp_path / "model.gsm").start()
    for species, image in held_out.items():
        shutil.copy(image, daemon.inbox / f"{species}.jpg")
    fields = subscriber.wait("field", len(SPECIES))
    assert sorted(field["label"] or field["outcome"] for field in fields) == list(SPECIES)
    assert all(field["label"] in field["source"] for field in fields)
