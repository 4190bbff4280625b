"""The commit, and the recovery that finishes one that a crash interrupted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sp.storage import workspace

if TYPE_CHECKING:
    from sp.engine.core import Engine


def commit(engine: Engine) -> None:
    """Between two batches, so that positions, state and output are one consistent cut."""
    began = engine.clock.steady()
    engine.cut()
    _gather(engine)
    engine.save_others()
    for writer in engine.writers:  # 1. Prepare: output is durable, but invisible.
        writer.prepare(engine.checkpoint + 1)
    engine.probe("prepared")

    engine.checkpoint += 1  # 2. Decide: after this one write, the checkpoint has happened.
    engine.save()  # With a backup, it returns once that has the checkpoint too.
    engine.probe("decided")

    _publish(engine)  # 3. Publish.

    for reader in engine.readers:  # 4. Acknowledge.
        reader.acknowledge()
    if engine.journal is not None:
        engine.journal.restart(engine.checkpoint)
    engine.probe("acknowledged")
    engine.after_commit()
    engine.schedule_checkpoint(began)
    engine.hooks.after_checkpoint()


def _gather(engine: Engine) -> None:
    flush_steps(engine)
    engine.requests.receipts.expire(engine.now)
    engine.hooks.before_checkpoint()
    engine.raise_if_failed()


def flush_steps(engine: Engine) -> None:
    """Bring whatever is only in memory, or on other threads, into state or to the writers."""
    engine.raise_if_failed()
    publishing, engine.publishing = engine.publishing, False  # None of this is a caller's answer.
    for step in engine.steps:
        engine.tasks.wait()
        step.before_checkpoint()
    engine.tasks.wait()
    engine.publishing = publishing


def recover(engine: Engine) -> None:
    """Publish what was decided, and discard what was not."""
    if engine.backup:
        engine.backup.begin()
    for writer in engine.writers:
        writer.recover()
    _publish(engine)
    if engine.upgrade and engine.upgrade.discards_output():
        engine.save()  # Or the old version would find its side files missing.
    if engine.durable:
        kept = {name for writer in engine.writers for name in writer.side_names()}
        workspace.sweep(engine.folder.pending(), kept)


def _publish(engine: Engine) -> None:
    waiting = [writer for writer in engine.writers if writer.unpublished]
    for writer in waiting:
        writer.publish()
        engine.probe("published")
    if waiting:
        # Recorded before the side files go, so that a missing one can only mean damage.
        for writer in waiting:
            writer.unpublished = False
        engine.save(is_amending=True)
        engine.probe("forgotten")
    for writer in engine.writers:
        writer.forget()
