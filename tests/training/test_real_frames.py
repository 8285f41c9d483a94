"""The main job on real DIBaS frames: train, quantize, classify in the daemon, publish."""

import shutil

SPECIES = ("Bacteroides fragilis", "Clostridium perfringens", "Staphylococcus saprophyticus")


def test_real_frames_reach_a_subscriber_through_an_int8_model(
    command, shared_data, recipe_file, mosquitto, listen, make_daemon, tmp_path
):
    held_out = {}
    for species in SPECIES:
        images = sorted((shared_data / "dibas8" / species).iterdir())
        held_out |= {f"{species} {image.name}": image for image in images[:3]}
        (tmp_path / "data" / species).mkdir(parents=True)
        for image in images[3:10]:
            shutil.copy(image, tmp_path / "data" / species)
    recipe = recipe_file("epochs = 3\nmin_epoch_patches = 1200\nexport_patches = 600")
    command("train", tmp_path / "data", "--out", tmp_path / "run", "--recipe", recipe)
    command("export", tmp_path / "run", "--out", tmp_path / "model.gsm", "--variant", "int8")

    mosquitto.start()
    subscriber, daemon = listen(), make_daemon(model=tmp_path / "model.gsm").start()
    for name, image in held_out.items():
        shutil.copy(image, daemon.inbox / name)
    # So short a training may abstain on a frame, but never misname one.
    named = [field for field in subscriber.wait("field", len(held_out)) if field["organisms"]]
    assert {field["label"] for field in named} == set(SPECIES)
    assert all(field["label"] in field["source"] for field in named)
