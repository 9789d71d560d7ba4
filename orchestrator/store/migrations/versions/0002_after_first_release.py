"""What changed in the schema after the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "runs", sa.Column("replay", sa.Boolean, nullable=False, server_default=sa.false())
    )
    # Only `--from` made a snapshot run of a commit that a person wrote.
    op.execute("UPDATE runs SET replay = true WHERE snapshot AND title <> 'Uncommitted changes'")
    op.add_column("artifacts", sa.Column("bundle", sa.Text))
    op.add_column("artifacts", sa.Column("start", sa.Integer, nullable=False, server_default="0"))
    op.drop_index("artifacts_by_content", "artifacts")
    op.create_table(
        "waivers",
        sa.Column("repo", sa.Text, primary_key=True),
        sa.Column("commit", sa.Text, primary_key=True),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
    )
    # Their format has changed. A job's inquiry stays open, and asks again for what it needs.
    op.execute("DELETE FROM experiments")
