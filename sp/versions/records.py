"""What the registry stores. docs/versions.md describes the format."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

FORMAT = 1
Stage = Literal["staging", "production"]
STAGES: tuple[Stage, ...] = ("staging", "production")
#: With no way out of the version's folder.
Relative = Annotated[str, Meta(pattern=r"^(?!/)(?!(.*/)?\.\.(/|$))")]


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Version(Struct, frozen=True):
    script: Relative
    #: Each file's SHA-256.
    files: dict[Relative, str]
    #: Where its modules are found.
    import_paths: list[Relative]
    #: Secrets and what is excluded: each is a link to the working copy.
    links: list[Relative]
    #: The patterns of `--include` and `--exclude`.
    includes: list[str]
    excludes: list[str]
    message: str
    time: datetime = field(default_factory=_now)


class Move(Struct, frozen=True):
    """A promotion or a rollback, with what the stage has from then on."""

    action: Literal["promote", "rollback"]
    stage: Stage
    version: int
    params: dict[str, str]
    same_outputs: bool
    time: datetime = field(default_factory=_now)


class Place(Struct, frozen=True):
    """Where a stage was last checked or started. Paths are absolute, or from the index's folder."""

    directory: str | None
    #: The value of `--checkpoint`, and the folder of the script's first run that has one.
    flag: str | None
    folder: str | None


class Index(Struct):
    format: int
    #: The SHA-256 of each version's `version.json`.
    versions: dict[int, str]
    moves: list[Move]
    places: dict[Stage, Place]
    #: What production writes to, which nothing else may.
    outputs: list[str]

    def promoted(self, stage: str) -> list[Move]:
        """The promotions that have not been rolled back. The last is in force."""
        standing: list[Move] = []
        for move in self.moves:
            if move.stage == stage:
                standing = [*standing, move] if move.action == "promote" else standing[:-1]
        return standing
