"""``memhtml index``."""

from collections.abc import Iterator
from pathlib import Path

import click

from memhtml._api.search import status_data
from memhtml._cli._frame import Fx, Invocation, Reply, command, group
from memhtml.search import IndexStatus, MiniLM, SearchIndex

index = group(
    "index",
    """Look after the caches that search reads.

    They follow the store's commits and repair themselves, so only `embed` is ever needed: once, to turn on
    search by meaning.

    \b
    Example:
      memhtml index embed
    """,
)


@command("rebuild", index)
async def rebuild(fx: Fx, call: Invocation) -> Reply:
    """Build the head cache and the text index afresh from git. Vectors are kept.

    \b
    Example:
      memhtml index rebuild
    """
    with call.progress("Indexing") as progress:
        return _report(await fx(SearchIndex(call.root(fx)).rebuild(progress=progress)), "rebuild")


@command("embed", index)
@click.option(
    "--model-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Read the model from this folder, which holds tokenizer.json and onnx/model.onnx, and download nothing.",
)
async def embed(fx: Fx, call: Invocation, model_dir: Path | None) -> Reply:
    """Turn on search by meaning, and give every record a vector.

    It needs `pip install 'memhtml-py[embed]'`, and the first run downloads Xenova/all-MiniLM-L6-v2 (90 MB). The
    model runs on this machine. From then on, searches embed new records by themselves. To turn it off, delete
    .memhtml/embed in the store.

    \b
    Example:
      memhtml index embed
    """
    searched = SearchIndex(call.root(fx), embedder=MiniLM(model_dir) if model_dir else None)
    with call.progress("Embedding") as progress:
        return _report(await fx(searched.embed(progress=progress)), "embed")


@command("status", index)
async def status(fx: Fx, call: Invocation) -> Reply:
    """Count the records that search sees, and those that have a vector.

    \b
    Example:
      memhtml index status
    """
    with call.progress("Indexing") as progress:
        return _report(await fx(SearchIndex(call.root(fx)).status(progress=progress)), "status")


def _report(found: IndexStatus, mode: str) -> Reply:
    def show() -> Iterator[str]:
        yield f"Indexed {found.records:,} record{'s' * (found.records != 1)} at {found.head_sha[:12]}."
        if found.model is None:
            yield f"No search by meaning: {found.why_no_model}"
        else:
            new = f", {found.newly_embedded:,} new" if mode == "embed" else ""
            yield f"Vectors: {found.embedded:,} of {found.records:,}{new}, from {found.model}."
        for path, reason in found.skipped.items():
            yield f"Skipped {path}: {reason}"

    return Reply("index.report", status_data(found, mode), show)
