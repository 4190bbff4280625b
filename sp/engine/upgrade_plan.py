"""What the declared upgrades do to a folder's manifest and journal. Nothing here writes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sp.engine import manifest
from sp.engine.graph import Vertex
from sp.engine.manifest import Entry
from sp.engine.migration import SCOPE, migrated
from sp.engine.outside_state import pack_change, unpack_change
from sp.errors import StateError
from sp.storage import journal
from sp.storage.store import Store
from sp.suggestions import nearest
from sp.upgrade import Change

#: The options that name a field, and so can change while stored state keeps its meaning.
_FIELDS = ("key", "time_column")
#: The label of drops that a launcher makes at many starts. The folder keeps no record of them.
ROUTINE = "\0routine"


class Plan:
    """Changes `saved` to what it is after the upgrades. The start's first save makes that so."""

    def __init__(
        self,
        declared: dict[str, list[Change]],
        graph: list[Vertex],
        saved: dict[str, Any],
        store: Store,
    ) -> None:
        self._declared, self._saved, self._store = declared, saved, store
        self._steps: dict[str, Entry] = saved["steps"]
        self._present = manifest.describe(graph)
        self._callbacks = {entry["callback"] for entry in self._present.values()}
        self._gone_callbacks = {e["callback"] for e in self._steps.values()} - self._callbacks
        #: The labels that this start applies.
        self.due: list[str] = []
        #: By a step's number.
        self.migrations: defaultdict[int, list[Change]] = defaultdict(list)
        #: By the name that each had.
        self.dropped: list[tuple[str, Entry]] = []
        self._kept: set[int] = set()

        #: For each label, its changes in words, and the checkpoint that it was applied to.
        history: dict[str, tuple[list[str], int | None]] = saved["upgrades"]
        self._refuse_other_history(history)
        is_new, checkpoint = not self._steps, saved["checkpoint"]
        for label, changes in declared.items():
            if label == ROUTINE:
                for change in changes:
                    self._apply_change(change, label)
            elif label not in history:
                history[label] = list(map(repr, changes)), None if is_new else checkpoint
                if not is_new:
                    self._apply(label)
        self._take_present_shapes()
        # Until a commit ends it, the journal stays as the old version wrote it.
        self._after_journal = [
            change
            for label, (_, applied_to) in history.items()
            if applied_to == checkpoint
            for change in self._changes_of(label)
        ]

    def _refuse_other_history(self, history: dict[str, tuple[list[str], int | None]]) -> None:
        for label, (recorded, _) in history.items():
            given = list(map(repr, self._declared.get(label, ())))
            if given and recorded and given != recorded:
                raise StateError(
                    f"the checkpoint folder has had the upgrade {label!r} as: "
                    f"{', '.join(recorded)}. It is not applied again; give further changes a "
                    "label of their own"
                )
        migrations = [
            label
            for label, (recorded, _) in history.items()
            if any(change.startswith("migrate ") for change in recorded)
        ]
        if migrations and (latest := migrations[-1]) not in self._declared:
            raise StateError(
                f"the state has been migrated by the upgrade {latest!r}, which this code does not "
                "declare, so it may be older than the state. Restore a backup from before it; or, "
                f"if the code does expect such state, say so with upgrades={{{latest!r}: []}}"
            )

    def _changes_of(self, label: str) -> list[Change]:
        if not self._declared.get(label):
            raise StateError(
                f"the checkpoint folder needs the upgrade {label!r}, whose changes this code does "
                "not give; start a version that has them first"
            )
        return self._declared[label]

    def _apply(self, label: str) -> None:
        self.due.append(label)
        for change in self._changes_of(label):
            try:
                for step in [*filter(change.covers, self._steps)] or [change.step]:
                    self._apply_change(replace(change, step=step), label)
            except StateError as error:
                raise StateError(f"the upgrade {label!r} cannot {change}: {error}") from None

    def _apply_change(self, change: Change, label: str) -> None:
        letters = self._saved["dead_letters"]
        if change.action == "rename" and letters["count"]:  # They can outlast their step.
            letters["renames"].append((letters["next"], change.step, change.new_name, label))
        if change.action == "rename" and change.step in self._gone_callbacks:
            self._rename_callback(change.step, str(change.new_name))
        if change.action in ("keep", "migrate"):
            self._steps.get(change.step, {}).pop("lambda", None)
        if (entry := self._steps.get(change.step)) is None:
            self._refuse_unknown(change)
        elif change.action == "rename":
            self._rename(change.step, str(change.new_name))
        elif change.action == "drop":
            if (entry.get("unpublished") or entry.get("kept")) and change.step in self._present:
                raise StateError(
                    "it has output that is not yet published; start once without this, or to "
                    "discard that output, also give the writer another name"
                )
            self.dropped.append((change.step, self._steps.pop(change.step)))
        elif change.action == "keep":
            self._kept.add(entry["id"])
        elif SCOPE in entry["scopes"]:
            self.migrations[entry["id"]].append(change)
        else:
            raise StateError(f"a {entry['kind']} without state= holds no values of yours")

    def _refuse_unknown(self, change: Change) -> None:
        """A folder that skipped a version may lack a step, but the name must be known somewhere."""
        known = {*self._steps, *self._present, *(e["callback"] for e in self._steps.values())}
        renames = [c for each in self._declared.values() for c in each if c.action == "rename"]
        known |= {rename.step for rename in renames if rename.new_name in known | self._callbacks}
        is_of_scenario = change.action == "drop" and change.step.startswith("[")
        if change.step not in known and not is_of_scenario:
            advice = nearest(change.step, self._steps)
            raise StateError(f"the checkpoint folder has no such step{advice}")

    def _rename(self, old: str, new: str) -> None:
        if new in self._steps and manifest.holds_anything(self._steps[new], self._store):
            raise StateError(f"{new!r} has state of its own; drop or rename that first")
        self._steps[new] = self._steps.pop(old)

    def _rename_callback(self, old: str, new: str) -> None:
        """Its idempotency keys go with it, and a later callback of the old name has its own."""
        filed_as = self._saved["callbacks"]
        filed_as[new] = filed_as.get(old, old)
        filed_as[old] = f"{old}\0{self._saved['checkpoint']}"
        self._gone_callbacks |= {new} - self._callbacks

    def _take_present_shapes(self) -> None:
        for name, entry in self._steps.items():
            if entry["id"] not in self._kept or (present := self._present.get(name)) is None:
                continue
            if all(scope is None or scope.split()[0] == SCOPE for scope in entry["scopes"]):
                entry["kind"] = present["kind"]
            for option in _FIELDS:
                if entry["shape"].get(option) and present["shape"].get(option):
                    entry["shape"][option] = present["shape"][option]
            for option in manifest.extensible(entry, present):
                entry["shape"][option] = present["shape"][option]

    def reserved(self) -> list[int]:
        """The numbers of dropped steps, whose state stays until the upgrade is certain."""
        return [entry["id"] for _, entry in self.dropped]

    def discards_output(self) -> bool:
        held = "unpublished", "kept", "files"
        return any(entry.get(each) for _, entry in self.dropped for each in held)

    def translate(self, entries: Iterator[journal.Entry]) -> Iterator[journal.Entry]:
        """The entries as the new version would have written them."""
        return filter(None, map(self.journal_entry, entries))

    def journal_entry(self, entry: journal.Entry) -> journal.Entry | None:
        time, kind, name, packed = entry
        if kind in (journal.INPUT, journal.REQUEST) and name in self._callbacks:
            return entry
        for change in self._after_journal:
            if not change.covers(name):
                continue
            if change.action == "rename":
                name = str(change.new_name)
            elif change.action == "drop" and not (kind == journal.BATCH and name in self._present):
                return None
            elif change.action == "migrate" and kind == journal.SET:
                key, value = unpack_change(kind, packed)
                kind, packed = pack_change(key, migrated([change], key, value))
        return time, kind, name, packed
