"""`sp backup` and `sp restore`."""

import gzip
import io
import os
import re
import shutil
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

import sp
from sp.testing.crashes import GAPS, Crash
from tests.operations.support import command, exported, keep, keeper, start
from tests.support import counter, script, slot, spawn


def test_a_live_backup_has_the_journal_and_goes_through_a_pipe():
    with start(counter(name="n")) as run:
        run.publish("in", "a")
        run.checkpoint()
        run.publish("in", "a")
        backup = command("backup", "-").stdout_bytes
        run.publish("in", "a")
    command("restore", "-", "--checkpoint", "copy", input=gzip.compress(backup))
    start(counter(name="n"), checkpoint="copy")
    assert slot("n", "a") == 2


def test_tar_and_sha256sum_accept_a_backup():
    keep([("a", 1)])
    command("backup", "backup.tar")
    subprocess.run("tar xf backup.tar && sha256sum -c SHA256SUMS", shell=True, check=True)
    assert Path("backup.tar").stat().st_mode & 0o077 == 0


def copy_numbers(folder):
    source = sp.read.from_iterable(range(6), batch_size=2)
    sp.run(source | sp.write.to_json("out"), checkpoint=folder, checkpoint_interval="1ns")


@pytest.mark.parametrize("occurrence", [1, 2])
@pytest.mark.parametrize("gap", GAPS)
def test_a_backup_from_any_moment_of_a_commit_finishes_the_output(gap, occurrence):
    seen = []

    def back_up_and_lose_the_machine(reached):
        seen.append(reached)
        if seen.count(gap) == occurrence + (gap in ("prepared", "decided", "acknowledged")):
            command("backup", "backup.tar")
            raise Crash

    with suppress(Crash), sp.testing.on_gap(back_up_and_lose_the_machine):
        copy_numbers("state")
    command("restore", "backup.tar", "--checkpoint", "copy")
    copy_numbers("copy")
    assert Path("out").read_text().split() == list("012345")


def test_output_that_is_newer_than_the_backup_is_noticed_and_can_be_cut_back():
    def copy(count):
        sp.run(sp.read.from_iterable(range(count)) | sp.write.to_json("out"), checkpoint="state")

    copy(2)
    command("backup", "backup.tar")
    copy(4)
    command("restore", "backup.tar", "--replace")
    with pytest.raises(sp.ConnectorError) as refusal:
        copy(4)
    os.truncate("out", int(re.search(r"at (\d+) bytes", str(refusal.value))[1]))
    copy(4)
    assert Path("out").read_text().split() == list("0123")


BUSY = """
    import itertools, os
    step = sp.scan(lambda _, pair: (pair[1], None), key=0, name="keep")
    sp.run(sp.read.from_callback("in") | step | sp.write.to_variable("out"), checkpoint="state",
           checkpoint_interval="5ms")
    for turn in itertools.count():
        sp.publish("in", [(key, (turn, os.urandom(50_000))) for key in range(20)])
        print(turn, flush=True)
"""


def test_backups_beside_a_run_that_flushes_its_store_are_whole_and_lose_no_publish():
    with spawn(script(BUSY)) as process:
        try:
            for wanted in (1, 25, 50, 75):
                while int(process.stdout.readline()) < wanted:
                    pass
                command("backup", "backup.tar", "--replace")
                command("restore", "backup.tar", "--checkpoint", "copy", "--replace")
                with start(keeper(), checkpoint="copy"):
                    (turn,) = {slot("keep", key)[0] for key in range(20)}
                assert turn >= wanted
        finally:
            process.kill()


def with_member(name, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "../../outside"
    return lambda backup: member.tobuf() + backup


def flipped(backup):
    with tarfile.open(fileobj=io.BytesIO(backup)) as archive:
        at = next(member for member in archive if member.name.endswith(".sst")).offset_data
    return backup[:at] + bytes([backup[at] ^ 1]) + backup[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda backup: b"",
        lambda backup: b"not a backup" * 100,
        lambda backup: backup[:1024],
        lambda backup: backup[:2000],
        lambda backup: gzip.compress(backup)[:500],
        flipped,
        with_member("../outside"),
        with_member("sp-state/../../../outside"),
        with_member("sp-state/CURRENT", tarfile.SYMTYPE),
    ],
)
def test_a_bad_backup_changes_nothing(damage):
    keep([("a", 1)])
    keep([("a", 2)])
    backup = damage(command("backup", "-").stdout_bytes)
    keep([("a", 3)])
    before = sorted(Path().rglob("*"))
    refusal = command("restore", "-", "--replace", input=backup, status=1)
    assert "Nothing was restored" in refusal.stderr
    assert (sorted(Path().rglob("*")), exported("keep")) == (before, {"a": 3})


def test_a_damaged_folder_does_not_replace_a_good_backup():
    keep([("a", 1)])
    keep([("b", 1)])
    command("backup", "backup.tar")
    good = Path("backup.tar").read_bytes()
    for table in Path("state/sp-state").glob("*.sst"):
        table.write_bytes(b"\xff" * 20 + table.read_bytes()[20:])
    assert "damaged" in command("backup", "backup.tar", "--replace", status=1).stderr
    assert (Path("backup.tar").read_bytes(), sorted(os.listdir())) == (
        good,
        ["backup.tar", "state"],
    )
    command("restore", "backup.tar", "--replace")
    assert exported("keep") == {"a": 1, "b": 1}


def test_a_restore_replaces_only_a_stopped_run_and_only_if_told_to():
    with start(keeper()):
        command("backup", "backup.tar")
        assert "stop it first" in command("restore", "backup.tar", "--replace", status=1).stderr
    assert "--replace" in command("restore", "backup.tar", status=1).stderr
    assert "not supported" in command("backup", "ftp://host/key", status=1).stderr


@pytest.mark.parametrize("moves", range(5))
def test_a_restore_that_is_cut_short_is_finished_by_the_next_start(moves, monkeypatch):
    keep([("a", 1)])
    command("backup", "backup.tar")
    keep([("a", 2)])
    replace, left = Path.replace, iter(range(moves))

    def replace_or_crash(source, target):
        if next(left, None) is None:
            raise Crash
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Path, "replace", replace_or_crash)
        command("restore", "backup.tar", "--replace")
    start(keeper())
    assert slot("keep", "a") == 1


def roll(numbers, mode=None, **options):
    """Three numbers make a part, and a stop leaves the last part open."""
    writer = sp.write.to_json("out/n.json", roll_size=6, mode=mode, name="parts")
    with sp.run(sp.read.from_callback("in") | writer, checkpoint="state", **options) as run:
        run.publish("in", list(numbers))


def rolled():
    return [path.read_text().split() for path in sorted(Path("out").glob("n-*"))]


@pytest.mark.parametrize("remedy", ["move back", "accept repeats", "lose the output"])
def test_each_way_on_that_a_restored_rolling_writer_names_works(remedy):
    roll(range(4))
    command("backup", "backup.tar")
    roll(range(4, 7))
    command("restore", "backup.tar", "--replace")
    if remedy == "lose the output":
        shutil.rmtree("out")
    with pytest.raises(sp.ConnectorError, match=r"append.*drop\('parts'\)") as refusal:
        roll([])
    if remedy == "move back":
        os.rename(*re.search(r"move (\S+) to (\S+) and", str(refusal.value)).groups())
        roll(range(4, 7))
        assert rolled() == [list("012"), list("345")]
    else:
        shutil.rmtree("out/.n.json.sp-parts", ignore_errors=True)
        roll(range(4, 7), "append", upgrades={"restored": sp.upgrade.drop("parts")})
        earlier = [list("012"), list("345")] if remedy == "accept repeats" else []
        assert rolled() == [*earlier, list("456")]


def test_a_command_that_is_terminated_leaves_no_copy_of_the_state(tmp_path):
    keep([("a", os.urandom(4 << 20))])
    Path("temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    arguments = "-m", "sp", "backup", "-", "--checkpoint", "state"
    with spawn(*arguments, env=environment, text=False) as process:
        assert process.stdout.read(1)
        assert os.listdir("temporary")
        process.terminate()
        process.communicate()
    assert (process.returncode, os.listdir("temporary")) == (143, [])
