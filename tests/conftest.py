"""Every test runs cut off from the developer's git configuration, store and journal."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from memhtml._api.memory import AGENT_MARKS
from tests.patience import LIMITS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever of our modules are imported, which depends on the tests' order.
providers._get_local_constants = lambda: providers._local_constants


def pytest_configure():
    """Keep temporary files in memory if there is room, unless TMPDIR is set. Waiting for the disk adds minutes."""
    if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 4 << 30 and not memory.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = "/dev/shm"


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # A newer git repacks after most commits and pushes. In the background, it would remove files that a test reads.
    (home / "gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[gc]\nautoDetach = false\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "MEMHTML_", *AGENT_MARKS)) and not name.startswith("MEMHTML_TEST_"):
                patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each child compiles the package again
        patch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("MEMHTML_ROOT", str(home / "no-store"))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("MEMHTML_DEVICE", "desk")
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
            patch.setenv(name, str(home / "no-client"))
        for limit in LIMITS:
            patch.setattr(limit, 60)
        # .ci/run sets these to repeat some tests with the newest git, and with reftable.
        if folder := os.environ.get("MEMHTML_TEST_GIT_FOLDER"):
            patch.setenv("PATH", folder, prepend=os.pathsep)
        if ref_format := os.environ.get("MEMHTML_TEST_REF_FORMAT"):
            patch.setenv("GIT_DEFAULT_REF_FORMAT", ref_format)
        yield
