import subprocess
import sys

import pytest

from tests.support import assert_clean, cli


def test_a_full_disk_gives_failures_and_loses_nothing(tmp_path):
    # The mount lives in a namespace of its own, and goes with the child.
    script = 'mount -t tmpfs -o size=12m none "$1" && shift && exec "$@"'
    inside = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", tmp_path]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let a test mount a small filesystem")
    command = [*inside, sys.executable, "-m", "tests.crashes.full_disk", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "No space left on device" in done.stdout


@pytest.mark.parametrize("blocks", [0, 1, 2])
def test_a_limit_on_file_size_gives_a_failure_and_loses_nothing(tmp_path, blocks):
    write = ["write", "--title", "T", "--type", "semantic", "--claim", "It holds.", "--repo", tmp_path]
    cli("init", "--repo", tmp_path)
    limited = ["sh", "-c", f'ulimit -f {blocks} && exec "$@"', "sh", sys.executable, "-B", "-m", "memhtml"]
    done = subprocess.run([*limited, *write], capture_output=True, text=True)
    assert done.returncode == 1 and "ERR_UNKNOWN" not in done.stdout
    assert cli(*write).data["created"]
    assert_clean(tmp_path)
