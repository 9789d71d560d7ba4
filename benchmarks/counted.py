"""rigci's command, of any release. From SIGUSR1 on, it counts its statements in the write turn.

Each adds a byte to the file `statements`. BEGIN and COMMIT count, and a batch of rows is one.
"""

import os
import runpy
import signal

from sqlalchemy import Engine, event


def count_from_now(*_):
    file = os.open("statements", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(db, _cursor=None, statement="COMMIT", *_):
        if statement.startswith("BEGIN"):
            db.info["counted"] = statement == "BEGIN IMMEDIATE"
        if db.info.get("counted"):
            os.write(file, b".")

    event.listen(Engine, "before_cursor_execute", note)
    event.listen(Engine, "commit", note)


signal.signal(signal.SIGUSR1, count_from_now)
runpy.run_module("rigci", run_name="__main__")
