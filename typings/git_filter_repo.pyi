from collections.abc import Callable
from typing import IO

class FileChange:
    type: bytes
    filename: bytes
    blob_id: bytes
    def __init__(self, type_: bytes, filename: bytes) -> None: ...

class Reset:
    dumped: int

class Commit:
    id: int
    dumped: int
    original_id: bytes
    branch: bytes
    encoding: bytes | None
    message: bytes
    parents: list[bytes | int]
    file_changes: list[FileChange]
    def dump(self, file_: IO[bytes]) -> None: ...

class FastExportParser:
    def __init__(
        self,
        *,
        commit_callback: Callable[[Commit, object], None],
        reset_callback: Callable[[Reset], None],
        done_callback: Callable[[], None],
    ) -> None: ...
    def run(self, input: object, output: IO[bytes]) -> None: ...
