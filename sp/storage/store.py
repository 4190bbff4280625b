"""Ordered bytes that change only by atomic writes: RocksDB, or a dict while it is small."""

import contextlib
import os
import shutil
import weakref
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sp.storage.disk import damaged, unwritable
from sp.storage.rocks_logs import check_logs
from sp.storage.shrinking import Shrinker

#: New values by address; `None` deletes.
Changes = dict[bytes, bytes | None]
_IN_MEMORY_BYTES = 1 << 20


def after(prefix: bytes) -> bytes:
    """The first address past all that start with `prefix`."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])


class RocksStore:
    def __init__(
        self, path: Path, *, create: bool = False, durable: bool = True, writable: bool = True
    ) -> None:
        """One that is not `writable` must not be in use by another process: see `Snapshot`."""
        import rocksdict

        check_logs(path)
        self.path, self._rocks = path, rocksdict
        access = rocksdict.AccessType
        self._db: Any = self._open(
            create, access.read_write() if writable else access.read_only(False)
        )
        self._durable = durable
        self._shrinker = Shrinker(self._db, self.get) if durable and writable else None

    def _open(self, create: bool, access: Any) -> Any:
        rocks = self._rocks
        tables = rocks.BlockBasedOptions()
        tables.set_bloom_filter(10, False)
        tables.set_block_cache(rocks.Cache(48 << 20))
        # Filters and indexes grow with the number of keys, so they too are paged through the cache.
        tables.set_cache_index_and_filter_blocks(True)
        tables.set_index_type(rocks.BlockBasedIndexType.two_level_index_search())
        tables.set_partition_filters(True)
        tables.set_pin_top_level_index_and_filter(True)
        options = rocks.Options(raw_mode=True)
        options.create_if_missing(create)
        options.set_block_based_table_factory(tables)
        options.set_compression_type(rocks.DBCompressionType.lz4())
        options.set_write_buffer_size(32 << 20)
        options.set_memtable_prefix_bloom_ratio(0.05)
        options.set_memtable_whole_key_filtering(True)
        options.set_max_open_files(256)
        options.set_max_file_opening_threads(1)  # Starting 16 takes longer than opening the files.
        options.set_keep_log_file_num(2)
        options.set_max_log_file_size(1 << 20)
        options.set_max_manifest_file_size(16 << 20)
        # The default would answer damage in the log by quietly going back to an older checkpoint.
        options.set_wal_recovery_mode(rocks.DBRecoveryMode.tolerate_corrupted_tail_records())
        return self._guarded(rocks.Rdict, str(self.path), options, None, access)

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except Exception as error:
            text = str(error)
            is_damage = "IO error" not in text or "No such file" in text
            raise (damaged if is_damage else unwritable)(self.path, error) from error

    def _reader(self) -> Any:
        # State and dead letters can still be read once the run has ended and freed its folder.
        if self._db is None:
            self._db = self._open(False, self._rocks.AccessType.read_only(False))
        return self._db

    def get(self, address: bytes) -> bytes | None:
        return self._guarded(self._reader().get, address)  # type: ignore[no-any-return]

    def get_all(self, addresses: list[bytes]) -> list[bytes | None]:
        return self._guarded(self._reader().get, addresses)  # type: ignore[no-any-return]

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        """The first entries from `start` up to but not including `stop`."""
        cursor = self._cursor(start, stop)
        found: list[tuple[bytes, bytes]] = []
        while len(found) < limit and cursor.valid():
            found.append((cursor.key(), cursor.value()))
            cursor.next()
        self._guarded(cursor.status)
        return found

    def entries(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """As `scan`, one at a time, for ranges that may be larger than memory."""
        cursor = self._cursor(start, stop)
        while cursor.valid():
            yield cursor.key(), cursor.value()
            cursor.next()
        self._guarded(cursor.status)

    def _cursor(self, start: bytes, stop: bytes) -> Any:
        bounds = self._rocks.ReadOptions()
        bounds.set_iterate_upper_bound(stop)
        cursor = self._reader().iter(bounds)
        cursor.seek(start)
        return cursor

    def verify(self) -> None:
        """Read everything, which checks each block against its checksum."""
        cursor = self._cursor(b"", b"\xff\xff\xff")
        while cursor.valid():
            cursor.next()
        self._guarded(cursor.status)

    def table_files(self) -> set[str]:
        """The names of the `.sst` files that are in use."""
        return {Path(file["name"]).name for file in self._reader().live_files()}

    def discard(self, prefix: bytes) -> None:
        """Delete all that starts with `prefix`, and free its space. Durable by the next `write`."""
        self._guarded(self._db.delete_range, prefix, after(prefix))
        self._guarded(self._db.compact_range, prefix, after(prefix))

    def write(self, changes: Changes) -> None:
        batch = self._rocks.WriteBatch(raw_mode=True)
        ordered = sorted(changes)  # RocksDB takes sorted keys three times as fast.
        deleted = []
        if None in changes.values():
            for address in ordered:
                if (value := changes[address]) is None:
                    batch.delete(address)
                    deleted.append(address)
                else:
                    batch.put(address, value)
        else:
            deque(map(batch.put, ordered, map(changes.__getitem__, ordered)), maxlen=0)
        options = self._rocks.WriteOptions()
        options.sync = self._durable
        options.memtable_insert_hint_per_batch = True
        options.disable_wal = not self._durable  # type: ignore[method-assign, assignment]
        if self._shrinker:
            self._shrinker.before_write(changes, deleted)
        self._guarded(self._db.write, batch, options)
        if self._shrinker:
            self._guarded(self._shrinker.after_write)

    def close(self) -> None:
        db, self._db = self._db, None
        shrinker, self._shrinker = self._shrinker, None
        if shrinker:
            shrinker.close()
        if db is not None:
            # Every write is already in the log, so a failure here (a full disk) loses nothing.
            with contextlib.suppress(Exception):
                db.close()


class ScratchStore:
    """The store of a run with no folder. It moves to a temporary one when it grows."""

    def __init__(self) -> None:
        self._entries: dict[bytes, bytes] = {}
        self._ordered: list[bytes] | None = None
        self._size = 0
        self._spilled: RocksStore | None = None

    def get(self, address: bytes) -> bytes | None:
        return self._spilled.get(address) if self._spilled else self._entries.get(address)

    def get_all(self, addresses: list[bytes]) -> list[bytes | None]:
        return list(map(self.get, addresses))

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        if self._spilled:
            return self._spilled.scan(start, stop, limit)
        if self._ordered is None:
            self._ordered = sorted(self._entries)
        first = bisect_left(self._ordered, start)
        last = min(bisect_left(self._ordered, stop), first + limit)
        return [(address, self._entries[address]) for address in self._ordered[first:last]]

    def entries(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        if self._spilled:
            return self._spilled.entries(start, stop)
        return iter(self.scan(start, stop, len(self._entries)))

    def write(self, changes: Changes) -> None:
        if self._spilled:
            self._spilled.write(changes)
            return
        self._ordered = None
        for address, value in changes.items():
            if (old := self._entries.pop(address, None)) is not None:
                self._size -= len(address) + len(old)
            if value is not None:
                self._entries[address] = value
                self._size += len(address) + len(value)
        if self._size > _IN_MEMORY_BYTES:
            self._spill()

    def _spill(self) -> None:
        import tempfile

        path = Path(tempfile.mkdtemp(prefix="sp-state-"))
        self._spilled = RocksStore(path, create=True, durable=False)
        weakref.finalize(self, _discard, self._spilled, os.getpid())
        self._spilled.write(dict(self._entries))
        self._entries = {}

    def close(self) -> None:
        """Keeps everything, so that state can be read for as long as the run's handle lives."""


def _discard(store: RocksStore, owner: int) -> None:
    if os.getpid() == owner:
        store.close()
        shutil.rmtree(store.path, ignore_errors=True)


Store = RocksStore | ScratchStore
