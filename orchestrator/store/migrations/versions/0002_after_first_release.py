"""What changed in the schema after the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("artifacts", sa.Column("bundle", sa.Text))
    op.add_column("artifacts", sa.Column("start", sa.Integer, nullable=False, server_default="0"))
    op.drop_index("artifacts_by_content", "artifacts")
