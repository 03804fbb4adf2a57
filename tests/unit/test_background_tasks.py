"""The background tasks of a server process."""

import asyncio
from contextlib import closing

import pytest

from memloft.core.services import Services
from memloft.db import open_database

ERRORS = {
    "an exception": ValueError("private text"),
    "an exception group": ExceptionGroup("private text", [ValueError("private text")]),
}


@pytest.mark.parametrize("error", ERRORS.values(), ids=ERRORS)
def test_a_task_that_raises_is_logged_without_the_message_and_restarted(tmp_path, caplog, error):
    pending_errors, restarted = [error], asyncio.Event()

    async def fail_once():
        if pending_errors:
            raise pending_errors.pop()
        restarted.set()
        await asyncio.Event().wait()

    async def run_until_restarted(services):
        services.watcher.poll_forever = fail_once
        services.start()
        await asyncio.wait_for(restarted.wait(), 60)
        await services.stop()

    with closing(open_database(tmp_path)) as db:
        asyncio.run(run_until_restarted(Services(db)))

    [record] = caplog.records
    assert record.levelname == "ERROR"
    assert all(text in caplog.text for text in ("change polling", "ValueError", "in fail_once"))
    assert "private text" not in caplog.text
