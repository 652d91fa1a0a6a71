"""Lays model files out as Ollama and LM Studio do."""

import hashlib
import json


def add_to_ollama(root, name, weights, *other_layers):
    """`name` is the manifest's whole path: host/owner/model/tag."""
    data = weights.read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"}
        for kind in ("template", "model", *other_layers)
    ]
    write(root / "manifests" / name, json.dumps({"schemaVersion": 2, "layers": layers}).encode())
    return write(root / "blobs" / f"sha256-{digest}", data)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path
