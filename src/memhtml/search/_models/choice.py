"""The models that a clone has turned on, and the files in which it notes them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.private import private_path
from memhtml._core.os.arguments import wrong_argument
from memhtml._core.os.files import ignored_directory, storage_failure, write_atomically
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._models.minilm import MODELS, MiniLM, ModelName
from memhtml.search._models.reranker import CrossEncoder, Reranker
from memhtml.search._vectors.embedding import Embedder, vectors_of

_Fx = Raise[EmbedderUnavailable | StorageFailure]
_Role = Literal["model", "reranker"]

_VERSION = 1
# The notes lie outside .memhtml/cache, so that deleting the cache turns nothing off.
_NOTE = ".memhtml/embed/{}.json"
_ADVICE = {"model": "Run `memhtml index embed`.", "reranker": "Run `memhtml index embed --rerank`."}
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, RecursionError)

_VECTORS_OFF = EmbedderUnavailable(reason="vectors are off", advice=_ADVICE["model"])


class _Choice(NamedTuple):
    """The folder of a model, and for an embedder, which of ours it is."""

    folder: Path
    model: ModelName = "english"


def _read(root: Path, role: _Role) -> _Choice | EmbedderUnavailable:
    """The choice in the note, or a failure if the note has a newer version."""
    name = _NOTE.format(role)
    (root / name).lstat()  # most stores have no note, and then git need not be asked
    note = json.loads(private_path(root, name).read_bytes().decode("utf-8-sig"))
    if note["version"] > _VERSION:
        reason = f"{name} has version {note['version']}, and this memhtml reads up to {_VERSION}"
        return EmbedderUnavailable(reason=reason, advice="Upgrade memhtml.")
    if (model := note.get("model", "english")) not in MODELS:
        raise ValueError("it names an unknown model")
    return _Choice(Path(note["folder"]), model)


def _chosen(root: Path, role: _Role) -> _Choice | EmbedderUnavailable | None:
    """The model that this store uses, the reason why its note cannot be read, or ``None`` if it is off."""
    try:
        return _read(root, role)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except _UNREADABLE as error:
        return EmbedderUnavailable(
            reason=f"{_NOTE.format(role)} cannot be read ({error})", advice=_ADVICE[role]
        )


def _choose(
    root: Path, role: _Role, choice: _Choice | None
) -> IOResult[None, EmbedderUnavailable | StorageFailure]:
    """Turn a model on for this store, or off with ``None``. A note of a newer version is kept."""
    with suppress(*_UNREADABLE):
        if isinstance(newer := _read(root, role), EmbedderUnavailable):
            return IOFailure(newer)
    try:
        file = private_path(root, _NOTE.format(role))
        if choice is None:
            file.unlink(missing_ok=True)
        else:
            ignored_directory(root, "embed")
            note = {"version": _VERSION, "folder": str(choice.folder), "model": choice.model}
            write_atomically(file, json.dumps(note).encode() + b"\n")
    except OSError as error:
        return IOFailure(storage_failure("search.model", error))
    return IOSuccess(None)


# Every index that uses a model shares it, so that many stores in one process cost one model's memory.
_embedders: WeakValueDictionary[_Choice, MiniLM] = WeakValueDictionary()
_rerankers: WeakValueDictionary[Path, CrossEncoder] = WeakValueDictionary()


def _embedder_for(choice: _Choice) -> MiniLM:
    return _embedders.setdefault(choice, MiniLM(choice.folder, model=choice.model))


def _reranker_in(folder: Path) -> CrossEncoder:
    return _rerankers.setdefault(folder, CrossEncoder(folder))


class Models:
    """The embedder and the reranker of one index: those given to it, or else those that its store has turned on."""

    def __init__(self, root: Path, embedder: Embedder | None, reranker: Reranker | None) -> None:
        for name, given, method in (("embedder", embedder, "embed"), ("reranker", reranker, "score")):
            if given is not None and (isinstance(given, type) or not hasattr(given, method)):
                kind = "an Embedder" if name == "embedder" else "a Reranker"
                raise wrong_argument(name, f"an instance of {kind}", given)
        self._root, self._embedder, self._reranker = root, embedder, reranker
        # A model is slow to load, so the one last chosen is kept.
        self._mini_lm = lru_cache(1)(_embedder_for)
        self._cross_encoder = lru_cache(1)(_reranker_in)

    def embedder(self) -> Embedder | EmbedderUnavailable:
        """The embedder, or the reason why there is none. It blocks."""
        if self._embedder is not None:
            return self._embedder
        choice = _chosen(self._root, "model") or _VECTORS_OFF
        return self._mini_lm(choice) if isinstance(choice, _Choice) else choice

    def reranker(self) -> Reranker | EmbedderUnavailable | None:
        """The reranker, the reason why it cannot be found, or ``None`` if it is off. It blocks."""
        if self._reranker is not None:
            return self._reranker
        choice = _chosen(self._root, "reranker")
        return self._cross_encoder(choice.folder) if isinstance(choice, _Choice) else choice

    async def turn_on_vectors(self, fx: _Fx, model: ModelName | None) -> tuple[Embedder, int]:
        """Download the model if need be and try it once. Returns it with the size of one vector in bytes."""
        embedder = self._embedder
        if embedder is not None and model is not None:
            raise TypeError("`model` names a built-in embedder, but this index was given an embedder")
        if embedder is None:
            last = await in_thread(_chosen, self._root, "model")
            if not isinstance(last, _Choice) or model not in (None, last.model):
                embedder = MiniLM(model="english" if model is None else model)
            elif await in_thread(last.folder.is_dir):
                embedder = self._mini_lm(last)
            else:
                embedder = MiniLM(model=last.model)
        choice = (
            _Choice(await fx(embedder._local.fetch()), embedder._model)
            if isinstance(embedder, MiniLM)
            else None
        )
        [probe] = await vectors_of(fx, embedder, ["probe"], is_query=True)
        if choice:
            await fx(in_thread(_choose, self._root, "model", choice))
        return embedder, probe.nbytes

    async def turn_reranker(self, fx: _Fx, *, on: bool) -> None:
        """Turn the built-in reranker off, or download it, try it once and turn it on."""
        choice, reranker = None, self._reranker or CrossEncoder()
        if on:
            if not isinstance(reranker, CrossEncoder):
                return
            choice = _Choice(await fx(reranker._local.fetch()))
            await fx(reranker.score("probe", ["probe"]))
        await fx(in_thread(_choose, self._root, "reranker", choice))


def first_on(
    choices: Sequence[Models],
) -> tuple[Embedder | EmbedderUnavailable, Reranker | EmbedderUnavailable | None]:
    """The first embedder and the first reranker that any of these has, or else why the first has none. It blocks."""
    embedders, rerankers = (
        [models.embedder() for models in choices],
        [models.reranker() for models in choices],
    )
    return (
        next((found for found in embedders if not isinstance(found, EmbedderUnavailable)), embedders[0]),
        next((found for found in rerankers if found is not None), None),
    )
