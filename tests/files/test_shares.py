"""What a mounted share does, staged through the calls that the system would fail."""

import errno
import glob
import os
import shutil
from pathlib import Path

import pytest

import sp
from sp import mounts
from sp.operators.files.walking import walk
from tests.files.following import Following
from tests.files.support import append


def save(**files):
    for name, text in files.items():
        (path := Path(*name.split("_")).with_suffix(".log")).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(text)


def follow(clock, pattern="share/*.log"):
    return Following(clock, sp.read.from_file(pattern, "text", follow=True))


def fail(monkeypatch, function, where, code):
    real = getattr(os, function)

    def failing(path, *arguments, **options):
        if str(path).endswith(where):
            raise OSError(code, os.strerror(code), path)
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, function, failing)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("sp.engine.retry._FIRST_DELAY", 1e-9)
    monkeypatch.setattr("sp.engine.retry._LONGEST_DELAY", 1e-9)


def test_globs_match_what_pythons_do():
    save(a="", x_a="", x_y_b="", x_y_z_a="", xz_c="")
    Path("x/.h").mkdir()
    Path("x/.h/a.log").touch()
    Path("link").symlink_to("x/y")
    parts = ["*", "**", "x", "x*", ".*", "a.log", "[ab].log"]
    patterns = [*parts, *(f"{a}/{b}" for a in parts for b in [*parts, "", "**/*.log", "*/b.log"])]
    for pattern in [*patterns, os.path.abspath("*/*"), "./x//*"]:
        found = (glob.glob(pattern, recursive=True), walk(pattern))
        theirs, ours = ({os.path.normpath(p) for p in each if os.path.exists(p)} for each in found)
        assert ours == theirs, pattern


@pytest.mark.parametrize(("function", "where"), [("scandir", "share/b"), ("stat", "b/b.log")])
@pytest.mark.parametrize("reader", [sp.read.from_file, sp.read.from_parquet])
def test_a_folder_that_fails_is_not_taken_for_empty(monkeypatch, function, where, reader):
    save(share_a_a="A\n", share_b_b="B\n")
    fail(monkeypatch, function, where, errno.EIO)
    path = "share" if reader is sp.read.from_parquet else "share/*/*.log"
    with pytest.raises(sp.ConnectorError, match=f"{where}: Input/output error"):
        sp.run(reader(path) | sp.write.to_variable("out"))


def test_a_share_that_does_not_answer_is_waited_for(clock, monkeypatch, caplog):
    save(share_a="A\n")
    following = follow(clock)
    assert following.after() == ["A"]
    with monkeypatch.context() as patch:
        fail(patch, "scandir", "share", errno.ESTALE)
        assert following.after(70) == []
    append("share/a.log", "B\n")
    assert following.after() == ["B"]
    assert "Stale file handle; trying again" in caplog.text


def test_a_share_may_be_mounted_again_with_other_inode_numbers(clock, monkeypatch, caplog):
    save(share_a="A\n", share_b="B\n")
    monkeypatch.setattr(
        os.path, "ismount", lambda path: path == "/" or Path(path, "a.log").exists()
    )
    following = follow(clock)
    assert following.after() == ["A", "B"]
    following.unseen(lambda: os.rename("share", "server"), lambda: os.mkdir("share"))
    assert following.after(70) == []
    save(server_a="A\nC\n")
    following.unseen(lambda: shutil.copytree("server", "share", dirs_exist_ok=True))
    assert following.after() == ["C"]
    assert "share is no longer mounted" in caplog.text


def test_files_with_one_inode_number_are_not_passed_over(monkeypatch):
    save(share_a="A\n", share_b="B\n")
    real = os.stat

    def stat(path, **options):
        status = real(path, **options)
        if not str(path).endswith(".log"):
            return status
        times = {name: getattr(status, name) for name in ("st_mtime_ns", "st_ctime_ns")}
        return os.stat_result((status.st_mode, 1, *status[2:]), times)

    monkeypatch.setattr(os, "stat", stat)
    reader = sp.read.from_file("share/*.log", follow=True)
    with pytest.raises(sp.ConnectorError, match="two files with one inode number"):
        sp.run(reader | sp.write.to_variable("out")).wait()


@pytest.fixture(params=["declared", "customary"])
def bare_mount_point(request, monkeypatch):
    (point := Path("mnt/my share").resolve()).mkdir(parents=True)
    if request.param == "customary":
        monkeypatch.setattr(mounts, "CUSTOMARY", [point.parent])
    else:
        escaped = str(point).replace(" ", r"\040")
        Path("fstab").write_text(f"# /not /this\nserver:/data\t{escaped} nfs defaults 0 0\n")
        monkeypatch.setattr(mounts, "FSTAB", Path("fstab").resolve())
    return point


@pytest.mark.parametrize("inside", ["", "jobs/state"])
def test_no_checkpoint_folder_is_begun_on_a_missing_share(bare_mount_point, inside, monkeypatch):
    def run():
        pipeline = sp.read.from_iterable([1]) | sp.write.to_variable("out")
        return sp.run(pipeline, checkpoint=bare_mount_point / inside).variables["out"]

    with pytest.raises(sp.CheckpointError, match="my share is empty, as a mount point is"):
        run()
    assert not os.listdir(bare_mount_point)
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in ("/", str(bare_mount_point)))
    (bare_mount_point / inside).mkdir(parents=True, exist_ok=True)
    assert run() == [1]


@pytest.mark.parametrize("kind", ["json", "parquet", "excel"])
def test_nothing_is_written_to_a_missing_share(bare_mount_point, kind):
    path = bare_mount_point / f"day/out.{kind.replace('excel', 'xlsx')}"
    pipeline = sp.read.from_iterable([{"n": 1}]) | getattr(sp.write, f"to_{kind}")(path)
    with pytest.raises(sp.ConnectorError, match="my share is empty"):
        sp.run(pipeline)
    assert not os.listdir(bare_mount_point)
    (bare_mount_point / ".keep").touch()
    sp.run(pipeline)
    assert path.exists()


def test_a_follower_that_starts_before_its_share_forgets_nothing(clock, bare_mount_point):
    (bare_mount_point / "a.log").write_text("A\n")
    following = follow(clock, f"{bare_mount_point}/*.log")
    assert following.after() == ["A"]
    following.unseen(lambda: bare_mount_point.rename("server"), bare_mount_point.mkdir, down=True)
    assert following.after(70) == []
    append("server/a.log", "B\n")
    following.unseen(lambda: shutil.copytree("server", bare_mount_point, dirs_exist_ok=True))
    assert following.after(70) == ["B"]
