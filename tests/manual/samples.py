"""The files and models that the manual takes its reader to have."""

import json
import shutil

import openpyxl
from safetensors.numpy import load_file, save_file

from reame.models import library
from reame.models.catalog import CATALOG
from tests.manual.pages import ROOT
from tests.support.other_programs import add_to_ollama, write
from tests.support.task_data import QUEUES, tickets
from tests.support.tiny_models import write_gguf_encoder, write_hf_model


def write_files(folder):
    tagged, new = tickets()[:24], tickets(held_out=True)[:4]
    _write_sheet(folder / "tagged.xlsx", ["message", "queue"], *tagged)
    _write_sheet(folder / "more-rows.xlsx", ["message", "queue"], *new)
    _write_sheet(folder / "inbox.xlsx", ["message"], *([text] for text, _ in new))
    _write_sheet(
        folder / "half-done.xlsx",
        ["message", "queue", "urgent"],
        *([text, queue, "yes" if queue == "refund" else "no"] for text, queue in tagged),
        *([text] for text, _ in new),
    )
    _write_sheet(folder / "prices.xlsx", ["Service", "Price"], ["Key cutting", "€4.50"])
    fields = {"type": "object", "properties": {"queue": {"enum": QUEUES}}, "required": ["queue"]}
    task = {
        "format": "reame-task",
        "version": 1,
        "definition": {"schema": fields},
        "examples": [{"input": text, "output": {"queue": queue}} for text, queue in tagged],
    }
    write(folder / "task.json", json.dumps(task).encode())
    write(folder / "shop/prices.csv", b"service,price\nKey cutting,4.50\n")
    write(folder / "shop/lease.md", b"# Lease\n\nThe lease ends on 31 May.\n")
    # The line that the page shows.
    request = next(
        line for line in (ROOT / "docs/batch-api.md").read_bytes().splitlines() if line[:1] == b"{"
    )
    write(folder / "requests.jsonl", request)
    for name in ("LICENSE", "docs/documents.md"):
        write(folder / name, (ROOT / name).read_bytes())
    released = ROOT / "tests/released/0.1/arca.sqlite"
    write(folder / "used-home/arca/arca.sqlite", released.read_bytes())
    shutil.copytree(ROOT / "deploy", folder / "deploy")
    shutil.copytree(ROOT / "deploy/demo", folder / "site")


def _write_sheet(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def write_language_model(folder):
    """Safetensors with random weights, bent so that answers and JSON strings soon end."""
    write_hf_model(folder, "llama", vocab_size=4096, max_position_embeddings=4096)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, end_of_turn = tokenizer["model"]["vocab"], tokenizer["added_tokens"][-1]["id"]
    tensors = load_file(folder / "model.safetensors")
    # Every token carries one large value, which the output then reads as a bias.
    tensors["model.embed_tokens.weight"][:, 0] = 100
    tensors["lm_head.weight"][:, 0] = 0
    tensors["lm_head.weight"][[end_of_turn, vocabulary['"'], vocabulary["}"]], 0] = 4, 3, 2
    save_file(tensors, folder / "model.safetensors")
    return folder


def install_models(folder, scratch, safetensors, reranker):
    """Puts a stand-in under every name of the catalog, and where Ollama and LM Studio would."""
    library.convert(str(safetensors), text := folder / "model.gguf", "Q8_0")
    embedder = write_gguf_encoder(scratch / "embedder.gguf")
    for entry in CATALOG.values():
        (directory := folder / ".reame/models" / entry.name).mkdir(parents=True)
        stand_in = {"text": text, "embedding": embedder, "rerank": reranker}[entry.kind]
        (directory / f"{entry.name}.gguf").symlink_to(stand_in)
    add_to_ollama(folder / ".ollama/models", "registry.ollama.ai/library/llama3.2/3b", text)
    lm_studio = folder / ".lmstudio/models/lmstudio-community/Qwen3-4B-GGUF"
    write(lm_studio / "Qwen3-4B-Q4_K_M.gguf", text.read_bytes())
