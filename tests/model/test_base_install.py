"""What a command says on a device, where the extras aren't installed."""

import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import sys
sys.modules.update(torch=None, sqlalchemy=None)
from gramscope.commands.app import main
main()
"""


@pytest.mark.parametrize(
    ("typed", "extra"),
    [
        ("train slides --out run", "train"),
        ("export run --out model.gsm", "train"),
        ("console --help", "fleet"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, typed, extra):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *typed.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2, done.stderr
    assert f"pip install '.[{extra}]'" in done.stderr
