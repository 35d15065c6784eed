"""One connection to PostgreSQL, over which many statements go at once. No error quotes the URL.

It uses psycopg's `pq` module. Cursors take twice as long over a verdict, and would wait for a frozen server for ever.
"""

import select
from collections.abc import Sequence
from typing import Any

from spamwatch.errors import LedgerError, OutageError, ReadOnlyError, SpamwatchError
from spamwatch.ledger.postgres import schema
from spamwatch.ledger.tables import FORMAT

try:
    import psycopg
    from psycopg.adapt import Transformer
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import DiagnosticField, ExecStatus
    from psycopg.pq.abc import PGconn
except ImportError:
    raise SpamwatchError(
        "`database` needs psycopg; in a clone, run pip install '.[postgres]', "
        "or from git, pip install 'spamwatch[postgres] @ git+URL'"
    ) from None

_DEFAULTS = {"connect_timeout": "3", "fallback_application_name": "spamwatch"}
ANSWER_SECONDS = 1.0  # on top of the patience, before the server counts as away
_UPGRADE_SECONDS = 86400
_TIMED_OUT = (b"55P03", b"57014")  # on a lock, or on a statement
_REFUSES_WRITES = (b"25006", b"53", b"58")  # read-only; a full disk or the like; a failing one
_SET_UP_LOCK = "SELECT pg_advisory_xact_lock(1936744813, 0)"
_MOST_PREPARED_VALUES = 12
# The server drops a dead host's locks within seconds. Its statistics cannot know which mailbox a plan is for.
_SETTINGS = """SET search_path = spamwatch; SET synchronous_commit = off; SET enable_seqscan = off; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '30s';
    SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = '5s'; SET client_encoding = 'UTF8'"""
_IS_SET_UP = "SELECT FROM pg_tables WHERE schemaname = 'spamwatch' AND tablename = 'format'"

Statement = tuple[str, Sequence[object], list[Any]]  # its text, its values, and the list that gets its rows


class Pipeline:
    def __init__(self, url: str) -> None:
        try:
            parameters: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error, ValueError:
            raise SpamwatchError("database is not a URL that PostgreSQL takes; percent-encode any signs") from None
        try:
            self._connection = _connect(parameters)
        except psycopg.Error as error:
            raise away(error) from None
        self.close, self._pq = self._connection.close, self._connection.pgconn
        self._prepared: dict[str, bytes] = {}
        self._transformer = Transformer()
        self._patience = 0.0
        try:
            self._pq.enter_pipeline_mode()
            self.identity = self._set_up()
        except BaseException:
            self.close()
            raise

    def _set_up(self) -> str:
        """Make or upgrade the tables if this is the first host to need that, and return the database's identity."""

        def run(*statements: str, patience: float = 5) -> list[Any]:
            batch: list[Statement] = [(statement, (), []) for statement in statements]
            self.exchange(batch, patience)
            return batch[-1][2]

        if not run(*_SETTINGS.split(";"), _IS_SET_UP):
            if not run("BEGIN", _SET_UP_LOCK, _IS_SET_UP):
                has_schema = run("SELECT FROM pg_namespace WHERE nspname = 'spamwatch'")
                run(*(() if has_schema else ["CREATE SCHEMA spamwatch"]), *schema.NEW)
            run("COMMIT")
        [(version, identity)] = run("SELECT version, identity::text FROM spamwatch.format")
        if version < FORMAT:
            [(version,)] = run("BEGIN", _SET_UP_LOCK, "SELECT version FROM format")  # another host may be quicker
            steps = [statement for old in range(version, FORMAT) for statement in schema.STEPS[old]]
            run(*steps, f"UPDATE format SET version = greatest(version, {FORMAT})", "COMMIT", patience=_UPGRADE_SECONDS)
        if version > FORMAT:
            raise LedgerError(f"the database has format {version}, from a newer version; upgrade spamwatch")
        return str(identity)

    def exchange(self, batch: list[Statement], patience: float) -> None:
        if patience != self._patience:
            batch, self._patience = [(f"SET lock_timeout = {patience * 1000:.0f}", (), []), *batch], patience
        try:
            awaited = [rows for statement in batch for rows in self._write(*statement)]
            self._pq.pipeline_sync()
            while self._pq.flush():
                self._wait(select.POLLIN | select.POLLOUT)
            for rows in awaited:
                self._read(rows)
                self._pq.get_result()  # which ends a statement's results
            self._read([])
        except psycopg.Error as error:
            raise away(error) from None

    def _write(self, statement: str, values: Sequence[object], rows: list[Any]) -> list[list[Any]]:
        """Return a list for each result that will come."""
        formats = [int(isinstance(value, bytes)) for value in values]
        data = [value if value is None or isinstance(value, bytes) else str(value).encode() for value in values]
        if len(values) > _MOST_PREPARED_VALUES:
            self._pq.send_query_params(statement.encode(), data, None, formats, 1)
            return [rows]
        if is_new := statement not in self._prepared:
            self._prepared[statement] = b"s%d" % len(self._prepared)
            self._pq.send_prepare(self._prepared[statement], statement.encode())
        self._pq.send_query_prepared(self._prepared[statement], data, formats, 1)
        return [[], rows] if is_new else [rows]

    def _read(self, rows: list[Any]) -> None:
        while self._pq.is_busy():
            self._wait(select.POLLIN)
        if not (result := self._pq.get_result()):
            raise away("the connection was lost")
        if result.status == ExecStatus.FATAL_ERROR:
            cause = (result.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"").decode(errors="replace")
            code = result.error_field(DiagnosticField.SQLSTATE) or b""
            is_connected = result.error_field(DiagnosticField.SEVERITY_NONLOCALIZED) == b"ERROR"
            if is_connected and code.startswith(_REFUSES_WRITES):
                raise ReadOnlyError(f"the database takes no writes: {cause}")
            if is_connected and code not in _TIMED_OUT:
                raise SpamwatchError(f"the database says: {cause}")
            raise away(cause or "the connection was lost")
        if result.ntuples:
            self._transformer.set_pgresult(result)
            rows[:] = self._transformer.load_rows(0, result.ntuples, tuple)

    def _wait(self, events: int) -> None:
        if not _is_ready(self._pq, events, self._patience + ANSWER_SECONDS):
            raise away("it does not answer")

    def notices(self, seconds: float) -> list[tuple[str, str]]:
        try:
            notices = list(iter(self._pq.notifies, None))
            if not notices and _is_ready(self._pq, select.POLLIN, seconds):
                notices = list(iter(self._pq.notifies, None))
        except psycopg.Error as error:
            raise away(error) from None
        return [(notice.relname.decode(), notice.extra.decode()) for notice in notices]


def _connect(parameters: dict[str, Any]) -> psycopg.Connection:
    """Of several hosts, one that takes writes. Failing that, a standby still has the labels."""
    writable: dict[str, Any] = {"target_session_attrs": "read-write"} | parameters
    try:
        return psycopg.connect(autocommit=True, **writable)
    except psycopg.OperationalError as error:
        if "read-only" not in str(error):
            raise
    return psycopg.connect(autocommit=True, **parameters)


def _is_ready(pq: PGconn, events: int, seconds: float) -> bool:
    """Wait for the socket, and take in what has come."""
    poll = select.poll()
    poll.register(pq.socket, events)
    if is_ready := bool(poll.poll(1000 * seconds)):
        pq.consume_input()
    return is_ready


def away(cause: object) -> OutageError:
    line = str(cause).partition("\n")[0].removeprefix("connection failed: ").removeprefix("consuming input failed: ")
    return OutageError(f"the database is away: {line}")
