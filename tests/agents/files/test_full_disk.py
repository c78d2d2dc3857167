from pathlib import Path

from tests.support.disks import run_with_small_disk


def test_a_full_disk_spoils_no_file_and_commands_cannot_fill_it(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    ran = run_with_small_disk(Path(__file__).with_name("on_small_disk.py"), disk)
    assert ran.returncode == 0, ran.stdout + ran.stderr
