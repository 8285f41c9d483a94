"""`gramscope join`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gramscope.commands.terminal import out
from gramscope.updates.enrolment import CONFIG_FILE, join_site, read_enrolment


def join(
    file: Annotated[Path, Argument(help="What `gramscope enroll` wrote on the server.")],
    config_dir: Annotated[Path, Option(help=f"Holds {CONFIG_FILE}.")] = Path("/etc/gramscope"),
) -> None:
    """Give this device its name, its login and the key that it trusts."""
    enrolment = read_enrolment(file)
    join_site(enrolment, config_dir)
    out.print(
        f"{config_dir / CONFIG_FILE} now names this device {enrolment.device_id}, "
        f"at {enrolment.broker}.\n"
        f"Restart the daemon if it is running, and delete {file}: it holds the password."
    )
