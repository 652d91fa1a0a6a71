"""Ollama as a peer: on the same GGUF and threads, with a home of its own."""

import subprocess
from pathlib import Path

from bench.client import MODEL, Client

# Ollama does not read a GGUF's own template for every model. This one is SmolLM2's and Qwen's.
_MODELFILE = """\
FROM {model}
PARAMETER num_thread {threads}
PARAMETER num_ctx 8192
PARAMETER repeat_penalty 1
TEMPLATE "{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"
"""


def command(program: Path | None, home: Path, port: int, *arguments: object) -> list[object]:
    settings = f"HOME={home}", f"OLLAMA_HOST=127.0.0.1:{port}", "OLLAMA_NO_CLOUD=1"
    return ["env", *settings, program, *arguments]


def load(program: Path | None, home: Path, client: Client, model: Path, threads: int) -> None:
    """So that, as with the others, no request is timed with the loading of the model."""
    (home / "Modelfile").write_text(_MODELFILE.format(model=model, threads=threads))
    create = command(program, home, client.port, "create", MODEL, "-f", home / "Modelfile")
    subprocess.run(list(map(str, create)), check=True, capture_output=True)
    client.call("/api/generate", {"model": MODEL, "keep_alive": -1, "stream": False})
