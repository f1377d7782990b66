"""The real model, downloaded from the hub."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memhtml.effect import run
from memhtml.search import MiniLM, SearchIndex
from tests.search.stores import Shelf
from tests.search.test_queries import AWKWARD
from tests.support import assert_clean, cli, cli_process, failed, ok

NOTE = ".memhtml/embed/model.json"
FACTS = {
    "car": "My automobile needs repairs.",
    "doctor": "Her physician prescribed antibiotics.",
    "deploy": "Releases go to production every Tuesday.",
    "dog": "The puppy chewed my shoes.",
    "money": "Quarterly revenue exceeded the forecast.",
}


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("minilm") / "store")
    shelf.put_all(**FACTS)
    ran = cli("index", "embed", "--repo", shelf.commit())
    assert (ran.status, ran.data["embeddingsWritten"]) == (0, len(FACTS)), ran.stdout
    return shelf


@pytest.fixture(scope="module")
def folder(embedded):
    return Path(json.loads((embedded.root / NOTE).read_text())["folder"])


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("broken car", "car"),
        ("medicine from a doctor", "doctor"),
        ("young dog biting footwear", "dog"),
        ("company earnings above expectations", "money"),
    ],
)
async def test_a_paraphrase_that_shares_no_word_is_found(embedded, query, name):
    best = (await embedded.ask(query)).hits[0]
    assert (best.path, best.shares["fts"]) == (f"areas/{name}.html", 0)


@pytest.mark.parametrize(
    "query", ["zzzqqq", "asdf qwer zxcv", "xkcd9931", "medieval Icelandic poetry", "?!", ""]
)
async def test_junk_finds_nothing(embedded, query):
    assert await embedded.find(query) == []


async def test_the_holder_of_an_awkward_term_still_ranks_first(shelf, folder):
    for number, (_, holder, near) in enumerate(AWKWARD):
        shelf.put(f"holder{number}", holder, tags=[f"t{number}"], days_ago=900)
        shelf.put(f"near{number}", near, tags=[f"t{number}"])
    ok(await shelf.use(MiniLM(folder)).embed())
    first = [
        (await shelf.find(query, tags=[f"t{number}"]))[0] for number, (query, _, _) in enumerate(AWKWARD)
    ]
    assert first == [f"holder{number}" for number in range(len(AWKWARD))]


async def test_vectors_stay_on_for_new_records_and_after_the_cache_is_deleted(shelf, folder, tmp_path):
    (tmp_path / "model").mkdir()
    for name in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / "model" / Path(name).name).symlink_to(folder / name)
    assert cli("index", "embed", "--repo", shelf.commit(), "--model-dir", tmp_path / "model").status == 0
    shelf.put_all(**FACTS, long="word " * 50_000)
    before = await shelf.ask("broken car")
    assert before.hits[0].path == "areas/car.html"
    shutil.rmtree(shelf.root / ".memhtml/cache")
    assert ok(await SearchIndex(shelf.root).search("broken car")) == before
    assert_clean(shelf.root)

    shutil.rmtree(tmp_path / "model")
    # This process still has the model in memory.
    assert "memhtml index embed" in cli_process("search", "puppy", "--repo", shelf.root).stdout
    assert ok(await SearchIndex(shelf.root).embed()).newly_embedded == 0


def run_cli_after(prelude, *arguments):
    script = f"import sys\n{prelude}\nfrom memhtml._cli import main\nmain()"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    return json.loads(done.stdout)


def test_a_search_loads_no_hub_client_and_turns_off_the_runtimes_telemetry(embedded, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    prelude = """
import os
sys.modules["huggingface_hub"] = None
def watch(event, details):
    assert event not in ("socket.connect", "socket.getaddrinfo")
    assert event != "import" or details[0] != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(watch)
"""
    data = run_cli_after(prelude, "search", "broken car", "--repo", embedded.root)["data"]
    assert (data["degraded"], data["hits"][0]["path"]) == (False, "areas/car.html")


def test_without_the_extra_text_search_works_and_vectors_say_what_to_install(embedded, shelf):
    prelude = "sys.modules.update(dict.fromkeys(['numpy', 'onnxruntime', 'tokenizers', 'huggingface_hub']))"
    data = run_cli_after(prelude, "search", "puppy", "--repo", embedded.root)["data"]
    assert len(data["hits"]) == 1
    assert " 'huggingface-hub>=" in data["droppedArms"]["vector"]
    refusal = run_cli_after(prelude, "index", "embed", "--repo", shelf.commit())
    assert refusal["code"] == "ERR_MODEL_UNAVAILABLE"
    assert " 'huggingface-hub>=" in refusal["suggestions"][0]


def test_a_download_that_fails_says_what_to_do_and_leaves_vectors_off(shelf, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    refusal = run_cli_after("", "index", "embed", "--repo", shelf.commit())
    assert "cannot be downloaded" in refusal["error"]
    assert "--model-dir" in refusal["suggestions"][0]
    assert not (shelf.root / NOTE).exists()


async def test_a_folder_that_holds_no_model_is_refused(shelf, folder, tmp_path):
    assert "model.onnx" in str(failed(await shelf.use(MiniLM(tmp_path)).embed()))
    shutil.copy(folder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("half a download")
    assert "cannot be used" in str(failed(await shelf.use(MiniLM(tmp_path)).embed()))
    assert not (shelf.root / NOTE).exists()


def test_the_note_of_the_model_is_read_by_version(shelf, folder):
    note = (Path(__file__).parent / "fixtures/model.json").read_bytes()
    newer = note.replace(b": 1", b": 2")
    shelf.commit()
    for content, reason in [
        (note, "in /models/all-MiniLM-L6-v2"),
        (b"\xef\xbb\xbf" + note.replace(b"\n", b"\r\n"), "in /models/all-MiniLM-L6-v2"),
        (note[:20], "cannot be read"),
        (newer, "version 2"),
    ]:
        shelf.put_file(NOTE, content)
        assert reason in ok(run(shelf.index.search("topic"))).dropped["vector"]
    assert "version 2" in cli("index", "status", "--repo", shelf.root).data["whyNoModel"]
    assert "version 2" in str(failed(run(SearchIndex(shelf.root, embedder=MiniLM(folder)).embed())))
    assert (shelf.root / NOTE).read_bytes() == newer


def test_a_batch_reports_near_duplicates_or_that_it_could_not_look(tmp_path, folder):
    def apply(*bodies):
        ops = [{"op": "write", "title": "T", "type": "semantic", "body": body} for body in bodies]
        flags = ("--detect-near-duplicates", "--repo", tmp_path)
        return cli("apply", *flags, stdin="\n".join(map(json.dumps, ops))).data

    cli("init", "--repo", tmp_path)
    assert apply(FACTS["deploy"])["near_duplicates_degraded"]
    cli("index", "embed", "--model-dir", folder, "--repo", tmp_path)
    data = apply("Releases go to production each Tuesday.", FACTS["dog"])
    [twin], none = (row["near_duplicates"] for row in data["results"])
    assert (twin["claim"], twin["batch_index"], none) == (FACTS["deploy"], None, None)
    assert twin["similarity"] >= 0.9 and not data["near_duplicates_degraded"]


async def test_all_the_indexes_of_a_process_share_one_model(embedded):
    first, second = SearchIndex(embedded.root), SearchIndex(embedded.root)
    assert isinstance(model := first._models.embedder(), MiniLM) and second._models.embedder() is model
