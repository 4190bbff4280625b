"""The formats that sp keeps on disk."""

import io
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import sp
from benchmarks.fuzz import inputs
from benchmarks.fuzz.inputs import damaged, no_refusal
from sp import portable
from sp.engine import saved
from sp.storage import backup, keys
from sp.storage.journal import INPUT, Journal
from sp.storage.sheets import Sheets
from sp.storage.store import ScratchStore
from sp.versions.records import Move, Version
from sp.versions.registry import Registry


def portable_values(rng: Random) -> None:
    """Only a round trip, as checksums keep damaged bytes from `unpack`: see `folder`."""
    value = inputs.portable_value(rng)
    with no_refusal():
        packed = portable.pack(value)
        assert portable.pack_all([value]) == [packed]
        back = portable.unpack(packed)
    assert "frozenset" in repr(value) or repr(back) == repr(value), (value, back)
    assert back == value or "Berlin" in repr(value), (value, back)


def key_encoding(rng: Random) -> None:
    one, other = inputs.key(rng), inputs.key(rng)
    first, second = keys.encode(one), keys.encode(other)
    # Python finds a time in a repeated hour unequal to the same moment in any other zone.
    if "Berlin" not in repr((one, other)):
        assert (first == second) == (one == other), (one, other)
        assert keys.decode(first) == one, one
    assert first == second or not first.startswith(second), (one, other)
    assert keys.encode(keys.decode(first)) == first == keys.encode(keys.canonical(one)), one


def sheets(rng: Random) -> None:
    store, expected = ScratchStore(), {}
    written = Sheets(store, b"\0\1\0")
    touched: dict[Any, Any] = dict.fromkeys(range(4096), 0)
    for _ in range(rng.randrange(1, 20)):
        changes: dict[bytes, bytes | None] = {}
        if not written.add(touched, changes):
            break
        store.write(changes)
        expected |= touched
        make = rng.choice([inputs.long, inputs.real, inputs.text] * 3 + [inputs.portable_value])
        wrap = rng.choice([lambda value: value, lambda value: (value, None)])
        key = rng.choice([inputs.long, inputs.text] * 5 + [inputs.key])
        touched = {keys.canonical(key(rng)): wrap(make(rng)) for _ in range(rng.randrange(1, 4))}
    (read := Sheets(store, b"\0\1\0")).load()
    assert repr(read.values) == repr(expected)


def journal(rng: Random) -> None:
    """Damage may look like a crash, and cut the end off. It must never change an entry."""
    folder = _emptied("journal")
    written = [
        (inputs.long(rng), INPUT, "in", rng.randbytes(rng.choice([0, 5, 700]))) for _ in "12345"
    ]
    append = (log := Journal(folder, 0)).appender(INPUT, "in", lambda: None)
    for time, _, _, packed in written:
        append(time, packed)
    log.close()
    with no_refusal():
        assert list(log.entries()) == written
    content = (folder / "0").read_bytes().rstrip(b"\0")
    (folder / "0").write_bytes((changed := damaged(rng, content)) + bytes(100))
    read = list(log.entries())
    assert read == written[: len(read)]
    if len(changed) == len(content) and changed[-1] and changed.count(0) == content.count(0):
        assert read == written, "entries were lost without a word"


def _carry_on(home: Path, **options: Any) -> bytes:
    total = sp.scan(
        lambda total, n: (total + n, total + n), key=lambda n: n % 3, state=0, name="sum"
    )
    rows = sp.read.from_iterable(range(30), batch_size=5, name="in")
    padded = sp.each(lambda total: f"{total:1000}", name="pad")  # More than a fingerprint covers.
    writer = sp.write.to_json(home / "out.jsonl", name="out")
    sp.run(
        rows | total | padded | writer,
        checkpoint=home / "state",
        checkpoint_interval="0s",
        **options,
    )
    return (home / "out.jsonl").read_bytes()


@cache
def _expected() -> bytes:
    """Also leaves `crashed`: a folder with tables, a log and unpublished output, and its backup."""
    for occurrence in (2, 3):
        with suppress(sp.testing.Crash), sp.testing.crash_at("decided", occurrence):
            _carry_on(Path("home"), backup="home/kept")
    shutil.copytree("home", "crashed")
    return _carry_on(Path("home"))


def _after_a_crash() -> tuple[Path, bytes]:
    expected = _expected()
    shutil.copytree("crashed", home := _emptied("home"), dirs_exist_ok=True)
    return home, expected


def folder(rng: Random) -> None:
    """The label, the manifest and state in RocksDB, side files and the history."""
    home, expected = _after_a_crash()
    victim = _damage_a_file(rng, home / "state")
    assert _carry_on(home) == expected, f"the output is wrong after damage to {victim}"


def kept_backup(rng: Random) -> None:
    home, expected = _after_a_crash()
    shutil.rmtree(home / "state")
    victim = _damage_a_file(rng, home / "kept")
    assert _carry_on(home, backup=home / "kept") == expected, victim


@cache
def _archive() -> bytes:
    with saved.read(_after_a_crash()[0] / "state") as checkpoint:
        backup.write(checkpoint.snapshot, checkpoint.unpublished(), archive := io.BytesIO())
    return archive.getvalue()


def tar_backup(rng: Random) -> None:
    """A header's own checksum is often mended, or little would get past it."""
    archive = bytearray(_archive())
    at = rng.choice(
        [at for at in range(0, len(archive), 512) if archive[at + 257 :][:5] == b"ustar"]
    )
    if rng.random() < 0.5:
        header = bytearray(damaged(rng, bytes(archive[at : at + 160]))[:160].ljust(160, b"\0"))
        header += archive[at + 160 : at + 512]
        header[148:156] = b" " * 8
        header[148:156] = b"%06o\0 " % sum(header)
        archive[at : at + 512] = header
    else:
        archive = bytearray(damaged(rng, bytes(archive)))
    assert _restored(bytes(archive)) == _restored(_archive())


def _restored(archive: bytes) -> dict[Path, bytes]:
    target = _emptied("restored")
    backup.restore(lambda draft: backup.unpack(io.BytesIO(archive), draft), target, replace=False)
    return {path: path.read_bytes() for path in target.rglob("*") if path.is_file()}


def versions(rng: Random) -> None:
    _emptied(".sp")
    registry, contents = Registry("app"), {"app.py": (b"pass", 0)}
    files = {"app.py": "d74ff0ee8da3b9806b18c877dbf29bbde50b5bd8e4dad7a3a725000feb82e8f1"}
    recorded = [Version("app.py", files, ["."], [], [], [], message) for message in "ab"]
    with registry.changing() as index:
        for version in recorded:
            registry.add(index, version, contents)
        index.moves.append(Move("promote", "production", 1, {"n": "1"}, False))
    with no_refusal():
        registry.verified(index, 1)
    _damage_a_file(rng, registry.path)
    index = registry.index()
    for label in ("production", "latest"):
        assert registry.verified(index, registry.number(index, label)) in recorded


def _emptied(name: str) -> Path:
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir()
    return Path(name)


def _damage_a_file(rng: Random, root: Path) -> Path:
    files = [path for path in sorted(root.rglob("*")) if path.is_file() and "LOG" not in path.name]
    content = (victim := rng.choice(files)).read_bytes()
    victim.unlink()
    if rng.random() < 0.95:
        victim.write_bytes(damaged(rng, content))
    return victim


TARGETS = portable_values, key_encoding, sheets, journal, folder, kept_backup, tar_backup, versions
