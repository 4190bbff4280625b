"""What goes into a version: the source and the files beside it, and no secret or state."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from sp.errors import VersionError
from sp.storage.folder import LABEL
from sp.versions import registry
from sp.versions.records import Version
from sp.versions.source import Source

MOST_FILES, MOST_BYTES = 10_000, 100 << 20
_SECRET_NAMES = (
    *(".env*", "*.env", "*.key", "*.pem", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keytab"),
    *(".netrc", ".pgpass", ".my.cnf", ".aws", ".ssh", "*secret*", "*credential*", "*password*"),
)
_SECRET_CONTENT = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----")
_NEVER = (".sp", ".git", "__pycache__")


class Gathered(NamedTuple):
    version: Version
    #: Each file's bytes and mode.
    contents: dict[str, tuple[bytes, int]]
    #: What the script opens from the working directory, and so not from the version.
    opened: list[str]


def gather(
    script: Path, includes: Sequence[str], excludes: Sequence[str], message: str
) -> Gathered:
    source = Source(script, Path.cwd())
    wanted = {*(path for pattern in includes for path in _matches(source.root, pattern))}
    wanted.update(path for at, pattern in source.searches for path in _matches(at, pattern))
    for module in sorted(path for path in wanted if path.suffix == ".py"):
        if not _is_excluded(_relative(module), excludes):
            source.add(module)
    wanted.update(source.modules, filter(Path.is_file, source.beside))
    links = {str(each) for each in _linked_folders(source, wanted, excludes)}
    kept = []
    for path in sorted(map(_relative, wanted)):
        if _is_excluded(path, excludes) or _is_secret(path):
            links.add(str(path))
        else:
            kept.append(path)
    contents = _contents(kept)
    links.update(
        name
        for name, (content, _) in contents.items()
        if not name.endswith(".py") and _SECRET_CONTENT.search(content)
    )
    contents = {name: each for name, each in contents.items() if name not in links}
    if (main := str(_relative(source.script))) not in contents:
        raise VersionError(f"--exclude leaves out the script {main} itself")
    files = {name: registry.digest(content) for name, (content, _) in contents.items()}
    import_paths = [str(_relative(each)) for each in source.import_paths]
    linked = sorted(name for name in links if links.isdisjoint(map(str, Path(name).parents)))
    version = Version(main, files, import_paths, linked, [*includes], [*excludes], message)
    return Gathered(version, contents, sorted(map(str, filter(Path.is_file, source.opened))))


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    """The files that it matches, and those in the folders that it matches."""
    try:
        found = [folder / pattern] if (folder / pattern).exists() else list(folder.glob(pattern))
    except (ValueError, NotImplementedError) as error:
        raise VersionError(f"{pattern!r} is no pattern for files: {error}") from None
    for path in (Path(os.path.normpath(each)) for each in found):
        if any(_is_no_source(each) for each in (path, *path.parents) if each not in _above()):
            continue
        if path.is_file():
            yield path
        for at, folders, names in os.walk(path):
            folders[:] = [each for each in folders if not _is_no_source(Path(at, each))]
            yield from filter(Path.is_file, (Path(at, name) for name in names))


def matches_any(pattern: str) -> bool:
    return any(_matches(Path.cwd(), pattern))


def _above() -> list[Path]:
    return [Path.cwd(), *Path.cwd().parents]


def _is_no_source(folder: Path) -> bool:
    marks = (folder / mark for mark in (LABEL, "pyvenv.cfg", "@staging"))
    return folder.name in _NEVER or folder == registry.home() or any(map(Path.exists, marks))


def _linked_folders(source: Source, wanted: set[Path], excludes: Sequence[str]) -> Iterator[Path]:
    """One that is neither recorded nor linked is refused: the script might just find it empty."""
    holding = {folder for path in wanted for folder in path.parents}
    for folder in sorted(filter(Path.is_dir, source.beside)):
        if _is_no_source(folder) or folder in _above() or folder in source.searched:
            continue
        name = _relative(folder)
        if _is_excluded(name, excludes):
            yield name
        elif folder not in holding:
            raise VersionError(
                f"the script names the folder {name} by way of __file__; record it with "
                f"--include {name}, or leave it in the working copy with --exclude {name}"
            )


def _relative(path: Path) -> Path:
    if not path.is_relative_to(Path.cwd()):
        raise VersionError(
            f"{path} is outside the working directory; record and run versions from a folder "
            "that has all of the source"
        )
    return path.relative_to(Path.cwd())


def _is_excluded(path: Path, excludes: Iterable[str]) -> bool:
    names = [str(each) for each in (path, *path.parents[:-1])]
    return any(fnmatch(name, os.path.normpath(each)) for each in excludes for name in names)


def _is_secret(path: Path) -> bool:
    if path.suffix == ".py":
        return False
    names = [name.lower() for name in (*path.parts, path.resolve().name)]
    return any(fnmatch(name, pattern) for name in names for pattern in _SECRET_NAMES)


def _contents(paths: list[Path]) -> dict[str, tuple[bytes, int]]:
    stats = {path: path.stat() for path in paths}
    if len(paths) > MOST_FILES or sum(each.st_size for each in stats.values()) > MOST_BYTES:
        largest = max(paths, key=lambda path: stats[path].st_size)
        raise VersionError(
            f"a version holds up to {MOST_FILES:,} files and {MOST_BYTES >> 20} MB, and this has "
            f"{len(paths):,} files, the largest being {largest}; leave data out with --exclude"
        )
    return {str(path): (path.read_bytes(), stats[path].st_mode) for path in paths}
