import os

import pytest

from otel_paef.common.outputs import open_whole, write_whole


@pytest.mark.parametrize("old", [{}, {"out": b"old"}])
def test_an_interrupted_write_changes_nothing(tmp_path, old):
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)

    def interrupted():
        with open_whole(tmp_path / "out") as file:
            file.write(b"part")
            file.flush()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == old


def test_a_link_and_its_files_permissions_are_kept(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    link.symlink_to("file")
    write_whole(link, "first")
    file.chmod(0o640)
    write_whole(link, "é")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, "é".encode(), 0o640)


def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(tmp_path / "pipe", b"new")
        assert reader.read() == b"new"


def test_an_open_descriptor_is_continued_where_it_stands(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"before, ")
        write_whole(tmp_path / "stdout", b"output, ")
        log.write(b"after")
    assert (tmp_path / "log").read_bytes() == b"before, output, after"
