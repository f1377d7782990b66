"""The built-in models: where their files are, how they are downloaded, and how their errors become failures."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.forks import no_fork
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml.search._failures import EmbedderUnavailable, extra_missing

T = TypeVar("T")
M = TypeVar("M")

TOKENIZER = "tokenizer.json"
ONNX = ("onnx/model.onnx", "model.onnx")
SAFETENSORS = ("model.safetensors", "config.json")


class Published(NamedTuple):
    """A model on Hugging Face, its files besides the tokenizer, and the arguments of the command that gets it."""

    repository: str
    revision: str
    files: tuple[str, ...]
    command: str


class LocalModel(Generic[M]):
    """A model in ``folder``, or else in the Hugging Face cache. ``load`` reads it from there on first use."""

    def __init__(self, published: Published, folder: Path | None, load: Callable[[Path], M]) -> None:
        self.folder = None if folder is None else Path(folder).absolute()
        self._published, self._load = published, load
        self._loaded: M | None = None
        self._loading = threading.Lock()

    def find(self) -> Path:
        """The model's folder. Raises ``FileNotFoundError`` if it is not downloaded, and ``ImportError``."""
        if self.folder is not None:
            return self.folder
        from huggingface_hub import try_to_load_from_cache

        repository, revision, files, _ = self._published
        found = [try_to_load_from_cache(repository, file, revision=revision) for file in (TOKENIZER, *files)]
        if not all(isinstance(file, str) for file in found):
            raise FileNotFoundError(f"{repository} is not downloaded")
        return Path(str(found[0])).absolute().parent

    async def fetch(self) -> IOResult[Path, EmbedderUnavailable]:
        """The model's folder, downloaded if none was given and the hub's cache lacks it."""
        return await in_abandonable_thread(self._download)

    async def run(self, work: Callable[[M], T]) -> IOResult[T, EmbedderUnavailable]:
        """Call ``work`` with the loaded model, in a thread."""
        return await in_thread(self._run, work)

    def _download(self) -> IOResult[Path, EmbedderUnavailable]:
        repository, revision, files, _ = self._published
        try:
            with suppress(FileNotFoundError):
                return IOSuccess(self.find())
            from huggingface_hub import hf_hub_download

            for file in (TOKENIZER, *files):
                hf_hub_download(repository, file, revision=revision)
            return IOSuccess(self.find())
        except ImportError as error:
            return IOFailure(extra_missing(error))
        except Exception as error:  # huggingface_hub passes on the errors of whichever HTTP library it uses
            reason = f"{repository} cannot be downloaded: {_first_line(error)}"
            advice = (
                "Check the network and try again, or name a folder that holds the model with --model-dir."
            )
            return IOFailure(EmbedderUnavailable(reason=reason, advice=advice))

    def _run(self, work: Callable[[M], T]) -> IOResult[T, EmbedderUnavailable]:
        try:
            if self._loaded is None:
                with no_fork, self._loading:  # a child would wait for ever for a load that is under way
                    if self._loaded is None:
                        self._loaded = self._load(self.find())
            return IOSuccess(work(self._loaded))
        except ImportError as error:
            return IOFailure(extra_missing(error))
        except Exception as error:  # onnxruntime's errors have no narrower base class
            reason = f"the model cannot be used: {_first_line(error)}"
            advice = f"Run `memhtml {self._published.command}` to download it."
            return IOFailure(EmbedderUnavailable(reason=reason, advice=advice))


def first_file(folder: Path, *names: str) -> Path:
    """The first of these files that the folder has. Raises ``FileNotFoundError``."""
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f"there is no {' or '.join(names)} in {folder}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
