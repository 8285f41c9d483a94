import errno
import subprocess
from pathlib import Path

_PRIVATELY = ["unshare", "--user", "--map-root-user", "--mount"]


def can_mount():
    try:
        return subprocess.run([*_PRIVATELY, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class SmallDisk:
    """A real file system that can be filled. It needs no privilege, and goes when we do.

    A command that follows `prefix` finds it at `inside`; we find it at `outside`.
    """

    def __init__(self, folder, megabytes):
        self.inside = folder / "disk"
        self.inside.mkdir()
        script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && echo mounted && read _'
        self._holder = subprocess.Popen(
            [*_PRIVATELY, "sh", "-c", script, self.inside],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"mounted\n"
        pid = self._holder.pid
        self.outside = Path(f"/proc/{pid}/root{self.inside}")
        self.prefix = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]

    def fill(self):
        """Take every byte that is free."""
        with (self.outside / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 16))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def free(self):
        (self.outside / "filler").unlink()

    def close(self):
        self._holder.communicate()
