"""Ask git for a setting, or look through its configuration files to tell whether it need be asked. It blocks."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Final

from memhtml._core.git.layout import Layout
from memhtml._core.git.process import GitFx, run_git

PREFIXES: Final = ("", "/usr/local", "/opt/homebrew", "/opt/local")
"""Where git is usually installed, and so has its ``etc`` folder."""

_NAMED_FILE = rb"(?im)(?:^|\])[ \t]*%s[ \t]*=[ \t]*(.*?)[ \t\r]*$"
_MOST_CONFIGS = 50


def setting_of(fx: GitFx, root: Path, key: str) -> str:
    """The value that git gives for a setting, which is empty if it has none."""
    return run_git(fx, root, "config", key, accept=(0, 1)).line


def text_of(path: str) -> bytes:
    """A file's content, which is empty if it cannot be read."""
    # Most of those that are asked for do not exist. A clone may hold a link to a device or a pipe.
    if "\0" not in path and os.access(path, os.F_OK) and os.path.isfile(path):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            return file.readall()
    return b""


def user_folder() -> str:
    return f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/git"


def files_named(config: bytes, key: bytes) -> list[str] | None:
    """The paths that a configuration gives for a key of any section, or ``None`` if only git can read one."""
    values = re.findall(_NAMED_FILE % key, config) if key in config.lower() else []
    if any(re.search(rb'["\\#;%:]', value) for value in values):
        return None
    return [os.path.expanduser(os.fsdecode(value)) for value in values]


def config_texts(layout: Layout) -> list[bytes] | None:
    """The content of every file from which git may take a setting, or ``None`` if that cannot be told."""
    env = os.environ
    configs = [f"{layout.common_dir}/config", f"{layout.git_dir}/config.worktree", f"{user_folder()}/config"]
    configs += [env.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")]
    configs += {env.get("GIT_CONFIG_SYSTEM") or f"{prefix}/etc/gitconfig": None for prefix in PREFIXES}
    texts = []
    for config in configs:  # it grows by each file that one includes
        texts.append(text_of(config))
        included = files_named(texts[-1], b"path")
        if included is None or len(configs) > _MOST_CONFIGS:
            return None
        configs += (os.path.join(os.path.dirname(config), name) for name in included)
    return texts


def may_set(layout: Layout, *keys: bytes) -> bool:
    """Whether git may have a setting with one of these names, which are in lower case."""
    texts = config_texts(layout)
    if texts is None or any(f"GIT_CONFIG_{name}" in os.environ for name in ("COUNT", "PARAMETERS")):
        return True
    settings = b"".join(texts).lower()
    return any(key in settings for key in keys)


def plain_user(layout: Layout) -> str | None:
    """``NAME <EMAIL>``, if the repository's or the user's own file states both plainly and no file overrides that."""
    env, texts = os.environ, config_texts(layout)
    if texts is None or re.search(rb"(?i)\[(include|author|committer|extensions)|\\\r?\n", b"".join(texts)):
        return None
    if "GIT_CONFIG_GLOBAL" in env:
        files = [env["GIT_CONFIG_GLOBAL"]]
    else:
        files = [f"{user_folder()}/config", f"{env.get('HOME') or '.'}/.gitconfig"]
    user: dict[str, str] = {}
    for file in (*files, f"{layout.common_dir}/config"):  # a later one overrides
        if not os.path.isabs(file) or (stated := _user_in(text_of(file))) is None:
            return None
        user |= stated
    return f"{user['name']} <{user['email']}>" if len(user) == 2 else None


def _user_in(config: bytes) -> dict[str, str] | None:
    """The ``name`` and ``email`` that a file gives, or ``None`` if git might read or tidy them in another way."""
    user, section = {}, ""
    for line in config.decode(errors="replace").removeprefix("\ufeff").split("\n"):
        line = line.strip(" \t\r")
        if line.startswith("["):
            if line.find("]") != len(line) - 1:
                return None
            section = line.lower()
        elif section == "[user]" and line.lower().startswith(("name", "email")):
            key, _, value = (part.strip(" \t") for part in line.partition("="))
            if key not in ("name", "email") or not re.fullmatch(r"\w[\w .@+-]*\w", value):
                return None
            user[key] = value
    return user
