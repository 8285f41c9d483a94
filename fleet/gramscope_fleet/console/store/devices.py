"""Devices as the pages show them."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, func, select, update

from gramscope.link.messages import Status
from gramscope_fleet.console.health import SILENT_S, Control, Device, control_passes
from gramscope_fleet.console.store import tables as t

_LOSSES_SHOWN = timedelta(days=7)
_LATEST_CONTROL = (
    select(*t.slides.c["number", "control_strain", "outcome", "summary", "time"])
    .where(
        t.slides.c.control_strain.is_not(None),
        t.slides.c.device_id == bindparam("device_id"),
        t.slides.c.model_sha256 == bindparam("model"),
        t.slides.c.final,
        t.slides.c.state != "void",
    )
    .order_by(t.slides.c.time.desc(), t.slides.c.number.desc())
    .limit(1)
)


def list_devices(connection: Connection, only: str | None = None) -> list[Device]:
    now, query = t.now(), select(t.devices).order_by(t.devices.c.device_id)
    query = query.where(t.devices.c.device_id == only if only else ~t.devices.c.retired)
    lost = _recent_losses(connection)
    devices = []
    for row in connection.execute(query).all():
        status = Status.model_validate_json(row.status)
        devices.append(
            Device(
                status,
                online=row.online and (now - row.heard_at).total_seconds() < SILENT_S,
                heard_at=row.heard_at,
                control=latest_control(connection, row.device_id, status.model_sha256),
                unfamiliar_recent=row.unfamiliar_recent,
                unfamiliar_before=row.unfamiliar_before,
                results_lost=lost.get(row.device_id, 0),
            )
        )
    return devices


def device_ids(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(t.devices.c.device_id).where(~t.devices.c.retired)))


def retire(connection: Connection, device_id: str) -> None:
    """Take a device off the pages until it is online again. Its slides stay."""
    connection.execute(
        update(t.devices).where(t.devices.c.device_id == device_id).values(retired=True)
    )


def latest_control(
    connection: Connection, device_id: str, model: str | None, until: datetime | None = None
) -> Control | None:
    query = _LATEST_CONTROL.where(t.slides.c.time <= until) if until else _LATEST_CONTROL
    row = connection.execute(query, {"device_id": device_id, "model": model}).first()
    if row is None:
        return None
    passed = control_passes(row.control_strain, row.outcome, row.summary)
    return Control(row.number, passed, row.time)


def _recent_losses(connection: Connection) -> dict[str, int]:
    c = t.losses.c
    query = select(c.device_id, func.sum(c.results)).where(c.time > t.now() - _LOSSES_SHOWN)
    return {device: int(count) for device, count in connection.execute(query.group_by(c.device_id))}
