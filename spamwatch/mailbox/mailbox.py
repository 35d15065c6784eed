"""One mailbox: its description, and what opening it gives. Mailboxes share nothing but the site model."""

from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from spamwatch.config.settings import Config
from spamwatch.errors import OutageError, SpamwatchError
from spamwatch.ledger.ledger import FILE_NAME, Ledger
from spamwatch.ledger.models import Blended, Model, ModelFile, SharedModel
from spamwatch.mailbox.locks import Claim, PlacesLock
from spamwatch.mailbox.model import build_from_ledger
from spamwatch.rules.names import shared_name
from spamwatch.rules.roles import Folder
from spamwatch.stores.store import Store
lazy from spamwatch.ledger.postgres.server import Postgres, postgres_at
lazy from spamwatch.ledger.postgres.tables import SharedTables


class Site:
    """What the mailboxes of one config have in common."""

    def __init__(self, config: Config, names: Collection[str] = ()) -> None:
        self.config, self.names = config, names
        self.states = config.state / "mailboxes"
        self.model_file = ModelFile(config.state / "site.model")

    def model(self) -> Model | None:
        return self.model_file.current() if self.config.site_ham else None

    @property
    def database(self) -> Postgres:
        return postgres_at(self.config.database)

    def shared_tables(self, name: str, patience: float = 30) -> SharedTables | None:
        if not self.config.database:
            return None
        if self.config.folders and self._shared_names[shared_name(name)] > 1:
            raise SpamwatchError(f"{name}: another mailbox would also be {shared_name(name)} in the database")
        return SharedTables(self.database, shared_name(name), patience)

    @cached_property
    def _shared_names(self) -> Counter[str]:
        return Counter(map(shared_name, self.names))

    @cached_property
    def unowned(self) -> list[Path]:
        """The folder of each ledger that no mailbox uses now."""
        folders = (path.parent for path in self.states.rglob(FILE_NAME)) if self.names else ()
        return [folder for folder in folders if str(folder.relative_to(self.states)) not in self.names]


@dataclass(frozen=True)
class Mailbox:
    name: str
    store: Store
    site: Site

    @property
    def config(self) -> Config:
        return self.site.config

    @property
    def state(self) -> Path:
        return self.site.states / self.name

    def claim(self) -> Claim:
        return Claim(self.state if self.config.folders else self.config.state)

    def open(self, *, writable: bool = True, patience: float = 30) -> OpenMailbox:
        """`patience` is the seconds to wait for another process that is using the ledger."""
        return OpenMailbox(self, writable, patience)


class OpenMailbox:
    """Each part opens when it is first used, so that a verdict can be given while the ledger is out of reach."""

    def __init__(self, mailbox: Mailbox, writable: bool, patience: float) -> None:
        self.mailbox, self.writable, self._patience = mailbox, writable, patience
        self.name, self.store, self.site = mailbox.name, mailbox.store, mailbox.site
        self.config, self.state = mailbox.config, mailbox.state
        self._opened = ExitStack()
        self._rebuilt: Model | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened.close()
        self.store.close()

    @cached_property
    def _shared(self) -> SharedTables | None:
        return self.site.shared_tables(self.name, self._patience)

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(
            self.state,
            writable=self.writable,
            patience=self._patience,
            shared=self._shared,
            has_places=self.config.folders,
        )
        return self._opened.enter_context(closing(ledger))

    @cached_property
    def places_lock(self) -> PlacesLock:
        return self._opened.enter_context(closing(PlacesLock(self.state, self._patience)))

    @cached_property
    def model_file(self) -> ModelFile:
        path = self.state / "model"
        return SharedModel(path, self._shared, writable=self.writable) if self._shared else ModelFile(path)

    def folders(self) -> dict[str, Folder]:
        """By name, as of the last look, and with those that have gone."""
        return self.ledger.folders.all()

    def own_model(self) -> Model:
        """The stored model or, until a retrain replaces one that is missing or damaged, one built in memory."""
        if stored := self.model_file.current():
            self._rebuilt = None
            return stored
        if not self._rebuilt or not self._rebuilt.summary.mark:
            try:
                self._rebuilt = build_from_ledger(self.ledger) if self.ledger.labels.mark() else Model()
            except OutageError:
                return Model()
        return self._rebuilt

    def model(self) -> Model:
        """The model that judges this mailbox's mail."""
        own, site = self.own_model(), self.site.model()
        if site and own.summary.lack:
            return site
        return Blended.of(own, site) if site and not site.summary.lack else own

    def has_lost_its_model(self) -> bool:
        """Whether the stored one was found missing or damaged."""
        return bool(self._rebuilt and self._rebuilt.summary.mark and not self.model_file.current())

    def is_behind(self) -> bool:
        """Whether there are lessons that the stored model has not had."""
        return self.ledger.labels.mark() != self.model_file.mark()

    def ledger_was_replaced(self) -> bool:
        """Whether it was moved away or restored while it was open."""
        return "ledger" in vars(self) and self.ledger.was_replaced()
