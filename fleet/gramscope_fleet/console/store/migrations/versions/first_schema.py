"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "devices",
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("online", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("model_sha256", sa.Text(), nullable=True),
        sa.Column("heard_at", sa.DateTime(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("unfamiliar_recent", sa.Float(), nullable=True),
        sa.Column("unfamiliar_before", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("device_id"),
    )
    op.create_table(
        "fields",
        sa.Column("number", _ROW_NUMBER, nullable=False),
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("examination_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("device_id", "examination_id", "seq", "id", name="fields_once"),
    )
    op.create_table(
        "images",
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("kept", sa.Boolean(), nullable=False),
        sa.Column("wanted_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("device_id", "sha256"),
    )
    op.create_index("images_by_state", "images", ["state", "kept", "wanted_at"], unique=False)
    op.create_table(
        "losses",
        sa.Column("number", _ROW_NUMBER, nullable=False),
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("results", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "organisms", sa.Column("label", sa.Text(), nullable=False), sa.PrimaryKeyConstraint("label")
    )
    op.create_table(
        "reports",
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("examination_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("device_id", "examination_id"),
    )
    op.create_table(
        "slides",
        sa.Column("number", _ROW_NUMBER, nullable=False),
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("examination_id", sa.Text(), nullable=False),
        sa.Column("journal_id", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("final", sa.Boolean(), nullable=False),
        sa.Column("slide_id", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("fields_examined", sa.Integer(), nullable=False),
        sa.Column("unfamiliar_share", sa.Float(), nullable=True),
        sa.Column("model_sha256", sa.Text(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("review_revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("state", sa.Text(), server_default="unreviewed", nullable=False),
        sa.Column("reviewed_report", sa.Integer(), nullable=True),
        sa.Column("reviewed_slide_id", sa.Text(), nullable=True),
        sa.Column("reviewed_outcome", sa.Text(), nullable=True),
        sa.Column("reviewed_summary", sa.Text(), nullable=True),
        sa.Column("control_strain", sa.Text(), nullable=True),
        sa.Column("reviewed_words", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("device_id", "examination_id", name="slides_once"),
    )
    op.create_index(
        "control_slides",
        "slides",
        ["device_id", "model_sha256", "time", "number"],
        unique=False,
        sqlite_where=sa.text("control_strain IS NOT NULL"),
        postgresql_where=sa.text("control_strain IS NOT NULL"),
    )
    op.create_index("slides_by_state", "slides", ["state", "model_sha256"], unique=False)
    op.create_index(
        "slides_by_time",
        "slides",
        [
            "time",
            "number",
            "outcome",
            "reviewed_outcome",
            "state",
            "final",
            "words",
            "reviewed_words",
        ],
        unique=False,
    )
    op.create_index("slides_in_journal", "slides", ["device_id", "journal_id", "seq"], unique=False)
    op.create_index("slides_of_device", "slides", ["device_id", "time", "number"], unique=False)
    op.create_table(
        "streams",
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("journal_id", sa.Text(), nullable=False),
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("settled", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("device_id", "journal_id", "stream"),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "logins",
        sa.Column("token_sha256", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["name"], ["users.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("token_sha256"),
    )
    op.create_table(
        "reviews",
        sa.Column("number", _ROW_NUMBER, nullable=False),
        sa.Column("slide", _ROW_NUMBER, nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("device_id", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("report", sa.Text(), nullable=False),
        sa.Column("published", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["slide"],
            ["slides.number"],
        ),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("device_id", "seq", name="reviews_in_order"),
        sa.UniqueConstraint("slide", "revision", name="reviews_once"),
    )
    op.create_index("reviews_to_publish", "reviews", ["published", "number"], unique=False)
