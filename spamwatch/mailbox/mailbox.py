"""All the state of one mailbox. Mailboxes share nothing but the site model, which they only read."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from spamwatch.config import Config
from spamwatch.errors import DatabaseAwayError, SpamwatchError
from spamwatch.ledger.ledger import FILE_NAME, Ledger
from spamwatch.ledger.models import Model, ModelFile, SharedModel
from spamwatch.mailbox.locks import Claim, PlacesLock
from spamwatch.mailbox.model import build_from_ledger
from spamwatch.mailbox.sharing import shared_name, shared_tables
from spamwatch.rules.roles import Folder
from spamwatch.stores.store import Store
lazy from spamwatch.ledger.shared import SharedTables


class Site:
    """What the mailboxes of one config have in common."""

    def __init__(self, config: Config, names: Collection[str] = ()) -> None:
        self.model_file = ModelFile(config.state / "site.model")
        self.names, self._config, self._states = names, config, config.state / "mailboxes"

    def model(self) -> Model | None:
        return self.model_file.current() if self._config.site_ham else None

    @cached_property
    def shared_names(self) -> Counter[str]:
        return Counter(map(shared_name, self.names))

    @cached_property
    def unowned(self) -> dict[Path, str | None]:
        """The folder of each ledger that no mailbox uses now, and the identity of its store, once that is known."""
        folders = (path.parent for path in self._states.rglob(FILE_NAME)) if self.names else ()
        return dict.fromkeys(f for f in folders if str(f.relative_to(self._states)) not in self.names)


class Mailbox:
    def __init__(self, name: str, store: Store, config: Config, site: Site, *, writable: bool) -> None:
        self.name, self.store, self.config, self.site = name, store, config, site
        self.patience = 30.0  # seconds to wait for another process that is using the ledger
        self.writable = writable
        self._rebuilt: Model | None = None

    @cached_property
    def state(self) -> Path:
        return self.config.state.joinpath("mailboxes", self.name)

    @cached_property
    def claim(self) -> Claim:
        return Claim(self.state if self.config.folders else self.config.state)

    @cached_property
    def _shared(self) -> SharedTables | None:
        if shared := shared_tables(self.config, self.name):
            shared.patience = self.patience
            if self.config.folders and self.site.shared_names[shared.name] > 1:
                raise SpamwatchError(f"{self.name}: another mailbox would also be {shared.name} in the database")
        return shared

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(
            self.state,
            writable=self.writable,
            patience=self.patience,
            shared=self._shared,
            has_places=self.config.folders,
        )

    @cached_property
    def model_file(self) -> ModelFile:
        path = self.state / "model"
        return SharedModel(path, self._shared, writable=self.writable) if self._shared else ModelFile(path)

    @cached_property
    def places_lock(self) -> PlacesLock:
        return PlacesLock(self.state, self.patience)

    @cached_property
    def folders(self) -> dict[str, Folder]:
        """By name, as of the last look, and with those that have gone."""
        return self.ledger.folders.all()

    @cached_property
    def set_aside(self) -> list[Path]:
        """The ledgers of those who had this mailbox's name before."""
        return [path.parent for path in self.state.glob(f"set-aside-*/{FILE_NAME}")]

    def own_model(self) -> Model:
        """The stored model or, until a retrain replaces one that is missing or damaged, one built in memory."""
        if stored := self.model_file.current():
            self._rebuilt = None
            return stored
        if not self._rebuilt or not self._rebuilt.summary.mark:
            try:
                self._rebuilt = build_from_ledger(self.ledger) if self.ledger.labels.mark() else Model()
            except DatabaseAwayError:
                return Model()
        return self._rebuilt

    def model(self) -> Model:
        """The model that judges this mailbox's mail."""
        own = self.own_model()
        return (own.summary.lack and self.site.model()) or own

    def has_stale_model(self) -> bool:
        """Whether the stored one was found missing or damaged."""
        return bool(self._rebuilt and self._rebuilt.summary.mark and not self.model_file.current())

    def is_behind(self) -> bool:
        """Whether there are lessons that the stored model has not had."""
        return self.ledger.labels.mark() != self.model_file.mark()

    def ledger_was_replaced(self) -> bool:
        """Whether it was moved away or restored while it was open."""
        return "ledger" in vars(self) and self.ledger.was_replaced()

    def rest(self) -> None:
        """Free all but the claim. It comes back when it is needed."""
        for name in ("ledger", "places_lock"):
            if held := vars(self).pop(name, None):
                held.close()
        for name in ("folders", "set_aside", "model_file", "_shared"):
            vars(self).pop(name, None)
        self._rebuilt = None

    def release(self) -> None:
        self.rest()
        self.store.close()
        self.claim.release()
