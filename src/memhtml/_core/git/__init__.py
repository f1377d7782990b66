"""The only code that runs git."""

from memhtml._core.os.system import require_posix

require_posix()
