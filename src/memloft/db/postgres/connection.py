"""A libpq connection in pipeline mode. It bypasses psycopg's cursors, which cost more than a short statement."""

import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import psycopg
from psycopg import errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

from memloft.db.postgres import planning
from memloft.db.postgres.statements import Statement

type SocketWaiter = Callable[[int, bool, float | None], bool]
"""Waits until a descriptor is readable or, if the flag is set, writable. Returns False after a timeout in seconds."""

type _StatementKey = tuple[str, tuple[int, ...]]  # the text, and the types of the parameters
type _Request = Statement | _StatementKey | None  # what a result answers: an execution, a preparation, or neither

_USE_GENERIC_PLANS = Statement(planning.build_settings_sql(planning.GENERIC_PLAN_SETTINGS, is_local=True))
_USE_CUSTOM_PLANS = Statement(planning.build_settings_sql(planning.CUSTOM_PLAN_SETTINGS, is_local=True))
_MAX_PREPARED_STATEMENTS = 256
_ROLLBACK_TIMEOUT_SECONDS = 5

# Looking up a member of an enum is slow enough to matter once for each result.
_ROWS, _ERROR, _ABORTED = ExecStatus.TUPLES_OK, ExecStatus.FATAL_ERROR, ExecStatus.PIPELINE_ABORTED
_BINARY, _AUTO = Format.BINARY, PyFormat.AUTO


def wait_in_thread(descriptor: int, for_writing: bool, timeout_seconds: float | None) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN | select.POLLOUT if for_writing else select.POLLIN)
    return bool(poller.poll(None if timeout_seconds is None else timeout_seconds * 1000))


class Connection:
    """Behind a pooler, each transaction may get another session, so nothing is prepared or set there."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.opened_at = time.monotonic()
        self._connection = connection = psycopg.connect(**options)
        self._pgconn = connection.pgconn
        try:
            # A pooler makes up the process ID in its handshake.
            backend_pid = connection.execute("SELECT pg_backend_pid()").fetchall()[0][0]
            self._has_session = backend_pid == self._pgconn.backend_pid
            if self._has_session:
                connection.execute(planning.build_settings_sql(planning.GENERIC_PLAN_SETTINGS, is_local=False))
            self._pgconn.enter_pipeline_mode()
        except BaseException:
            connection.close()
            raise
        self.server_encoding = connection.info.parameter_status("server_encoding")
        self._transformer = Transformer(connection)
        self._prepared_names: dict[_StatementKey, bytes] = {}
        self._name_numbers = count()
        self._plans_expire_at = time.monotonic() + planning.MAX_PLAN_AGE_SECONDS

    @property
    def is_closed(self) -> bool:
        return self._pgconn.status == ConnStatus.BAD

    def roll_back(self, wait: SocketWaiter) -> None:
        """End any open transaction. If that fails, the connection is closed, which also ends it."""
        if self._pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            try:
                self.execute([Statement("ROLLBACK", preparable=False)], wait, _ROLLBACK_TIMEOUT_SECONDS)
            except psycopg.Error:
                self.close()

    def close(self) -> None:
        self._connection.close()

    def execute_script(self, script: str) -> None:
        """Only the simple query protocol takes several statements, and a pipeline does not allow it."""
        self._pgconn.exit_pipeline_mode()
        try:
            self._connection.execute(script)
        finally:
            if not self.is_closed:
                self._pgconn.enter_pipeline_mode()

    def execute(self, statements: Sequence[Statement], wait: SocketWaiter, timeout_seconds: float | None) -> None:
        """Run `statements` in one round trip and set their rows, or raise the first error.

        Outside a transaction they form one. If the server is silent for `timeout_seconds`, the connection is closed.
        """
        requests: list[_Request] = []
        try:
            has_failed = self._pgconn.transaction_status == TransactionStatus.INERROR  # only ROLLBACK can run
            if self._has_session and time.monotonic() > self._plans_expire_at and not has_failed:
                self._send_plan_reset()
                requests += (None, None)
            for statement in self._add_planner_settings(statements):
                self._send_statement(statement, requests)
            self._pgconn.pipeline_sync()
            requests.append(None)
            results = self._receive_results(len(requests), wait, timeout_seconds)
        except BaseException:
            self.close()  # results are outstanding
            raise
        self._load_results(requests, results)

    def _add_planner_settings(self, statements: Sequence[Statement]) -> Iterator[Statement]:
        """A session plans generically by default. Without one, only a batch does, as its arguments are opaque."""
        for statement in statements:
            if self._has_session and statement.needs_custom_plan:
                yield from (_USE_CUSTOM_PLANS, statement, _USE_GENERIC_PLANS)
            elif not self._has_session and statement.array_oids:
                yield from (_USE_GENERIC_PLANS, statement, _USE_CUSTOM_PLANS)
            else:
                yield statement

    def _send_plan_reset(self) -> None:
        is_full = len(self._prepared_names) > _MAX_PREPARED_STATEMENTS
        self._pgconn.send_query_params(b"DEALLOCATE ALL" if is_full else b"DISCARD PLANS", None)
        self._pgconn.pipeline_sync()  # a BEGIN that follows must be the first statement of its transaction
        self._plans_expire_at = time.monotonic() + planning.MAX_PLAN_AGE_SECONDS
        if is_full:
            self._prepared_names.clear()

    def _send_statement(self, statement: Statement, requests: list[_Request]) -> None:
        pgconn, transformer, args = self._pgconn, self._transformer, statement.args
        if types := statement.array_oids:
            values, formats = args, [_BINARY] * len(args)
        else:
            values = transformer.dump_sequence(args, [_AUTO] * len(args))  # type: ignore[assignment]
            types, formats = transformer.types or (), transformer.formats or []
        if self._has_session and statement.preparable:
            if not (name := self._prepared_names.get(key := (statement.sql, types))):
                name = self._prepared_names[key] = b"memloft_%d" % next(self._name_numbers)
                pgconn.send_prepare(name, statement.sql.encode(), types)
                requests.append(key)
            pgconn.send_query_prepared(name, values, formats, _BINARY)
        else:
            pgconn.send_query_params(statement.sql.encode(), values, types, formats, _BINARY)
        requests.append(statement)

    def _receive_results(self, result_count: int, wait: SocketWaiter, timeout_seconds: float | None) -> list[PGresult]:
        pgconn = self._pgconn
        results: list[PGresult] = []

        def receive_input(for_writing: bool) -> None:
            if not wait(pgconn.socket, for_writing, timeout_seconds):
                raise errors.ConnectionTimeout(f"The server was silent for {timeout_seconds} s.")
            pgconn.consume_input()

        while pgconn.flush():
            receive_input(for_writing=True)
        while len(results) < result_count:
            if pgconn.is_busy():
                receive_input(for_writing=False)
            elif (result := pgconn.get_result()) is not None:
                results.append(result)
            elif self.is_closed:
                raise psycopg.OperationalError("The connection was lost.")
        return results

    def _load_results(self, requests: list[_Request], results: list[PGresult]) -> None:
        transformer, first_error = self._transformer, None
        for request, result in zip(requests, results, strict=True):
            status = result.status
            if status == _ROWS and isinstance(request, Statement):
                transformer.set_pgresult(result)
                request.rows = transformer.load_rows(0, result.ntuples, tuple)
            elif status in (_ERROR, _ABORTED):
                first_error = first_error or errors.error_from_result(result)
                if isinstance(request, tuple):
                    del self._prepared_names[request]
        transformer.set_pgresult(None)
        if first_error:
            raise first_error
