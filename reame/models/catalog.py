"""The models that Reame knows by name."""

from collections.abc import Container
from dataclasses import dataclass

from reame.protocol.heartbeats import ModelKind


@dataclass(frozen=True)
class Entry:
    name: str
    repo: str
    quant: str
    file_gb: float
    kv_kb_per_token: int
    best_use: str
    # The published GGUF's files. Without any, the repo's safetensors are converted.
    files: tuple[str, ...] = ()
    # Pinned where we convert, so that every box of a fleet starts from the same weights.
    revision: str | None = None
    kind: ModelKind = "text"
    # Whether its maker asks for an account that has accepted its terms.
    gated: bool = False
    # Patterns for the tensors whose rounding does most harm. They are quantized to Q5_K.
    sensitive_tensors: tuple[str, ...] = ()

    @property
    def memory_gb(self) -> float:
        """The weights, 4,096 tokens of f16 KV, and Reame's own processes."""
        return self.file_gb + 4096 * self.kv_kb_per_token / 1e6 + 0.4


_ENTRIES = [
    Entry(
        "smollm2-135m",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "Q8_0",
        file_gb=0.14,
        kv_kb_per_token=23,
        best_use="trying Reame out; too small for real work",
        revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
    ),
    Entry(
        "smollm2-360m",
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "Q8_0",
        file_gb=0.39,
        kv_kb_per_token=41,
        best_use="simple tagging and rewriting in English, on the smallest boxes",
        revision="a10cc1512eabd3dde888204e902eca88bddb4951",
    ),
    Entry(
        "smollm2-1.7b",
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "Q4_0",
        file_gb=1.03,
        kv_kb_per_token=197,
        best_use="extraction, tagging and questions on a document, in English",
        revision="31b70e2e869a7173562077fd711b654946d38674",
        sensitive_tensors=(
            r"\.attn_v\.",
            # A text's first token has activations of up to 26,000. The early layers here write
            # them, and the last two must cancel them.
            r"blk\.(0|1|2|7|22|23)\.ffn_down\.",
            r"blk\.(22|23)\.ffn_(gate|up)\.",
            r"blk\.(0|23)\.attn_output\.",
        ),
    ),
    Entry(
        "qwen2.5-0.5b",
        "Qwen/Qwen2.5-0.5B-Instruct-GGUF",
        "Q8_0",
        file_gb=0.68,
        kv_kb_per_token=12,
        best_use="simple tagging in many languages",
        files=("qwen2.5-0.5b-instruct-q8_0.gguf",),
    ),
    Entry(
        "qwen2.5-1.5b",
        "Qwen/Qwen2.5-1.5B-Instruct-GGUF",
        "Q4_K_M",
        file_gb=1.12,
        kv_kb_per_token=29,
        best_use="extraction in many languages; long documents in little memory",
        files=("qwen2.5-1.5b-instruct-q4_k_m.gguf",),
    ),
    Entry(
        "qwen2.5-3b",
        "Qwen/Qwen2.5-3B-Instruct-GGUF",
        "Q4_K_M",
        file_gb=2.10,
        kv_kb_per_token=37,
        best_use="harder extraction and summaries; its licence is non-commercial",
        files=("qwen2.5-3b-instruct-q4_k_m.gguf",),
    ),
    Entry(
        "qwen2.5-7b",
        "Qwen/Qwen2.5-7B-Instruct-GGUF",
        "Q4_K_M",
        file_gb=4.68,
        kv_kb_per_token=57,
        best_use="overnight jobs where quality matters more than speed",
        files=(
            "qwen2.5-7b-instruct-q4_k_m-00001-of-00002.gguf",
            "qwen2.5-7b-instruct-q4_k_m-00002-of-00002.gguf",
        ),
    ),
    Entry(
        "qwen2.5-coder-1.5b",
        "ggml-org/Qwen2.5-Coder-1.5B-Q8_0-GGUF",
        "Q8_0",
        file_gb=1.65,
        kv_kb_per_token=29,
        best_use="code autocomplete; a base model, not for chat",
        files=("qwen2.5-coder-1.5b-q8_0.gguf",),
    ),
    Entry(
        "qwen3-0.6b",
        "Qwen/Qwen3-0.6B-GGUF",
        "Q8_0",
        file_gb=0.64,
        kv_kb_per_token=115,
        best_use="simple tagging in many languages; it can think first",
        files=("Qwen3-0.6B-Q8_0.gguf",),
    ),
    Entry(
        "qwen3-1.7b",
        "Qwen/Qwen3-1.7B-GGUF",
        "Q8_0",
        file_gb=1.83,
        kv_kb_per_token=115,
        best_use="extraction and tools in many languages; it can think first",
        files=("Qwen3-1.7B-Q8_0.gguf",),
    ),
    Entry(
        "qwen3-4b",
        "Qwen/Qwen3-4B-GGUF",
        "Q4_K_M",
        file_gb=2.50,
        kv_kb_per_token=147,
        best_use="harder questions and tools in many languages; it can think first",
        files=("Qwen3-4B-Q4_K_M.gguf",),
    ),
    Entry(
        "llama3.2-1b",
        "meta-llama/Llama-3.2-1B-Instruct",
        "Q8_0",
        file_gb=1.32,
        kv_kb_per_token=33,
        best_use="summaries and rewriting in eight languages",
        revision="9213176726f574b556790deb65791e0c5aa438b6",
        gated=True,
    ),
    Entry(
        "llama3.2-3b",
        "meta-llama/Llama-3.2-3B-Instruct",
        "Q4_K_M",
        file_gb=2.02,
        kv_kb_per_token=115,
        best_use="chat, summaries and tools in eight languages",
        revision="0cb88a4f764b7a12671c53f0838cd831a0843b95",
        gated=True,
    ),
    Entry(
        "gemma3-1b",
        "google/gemma-3-1b-it-qat-q4_0-gguf",
        "Q4_0",
        file_gb=1.00,
        kv_kb_per_token=27,
        best_use="short chats and rewriting; it reuses checkpoints only",
        files=("gemma-3-1b-it-q4_0.gguf",),
        gated=True,
    ),
    Entry(
        "gemma3-4b",
        "google/gemma-3-4b-it-qat-q4_0-gguf",
        "Q4_0",
        file_gb=3.16,
        kv_kb_per_token=139,
        best_use="writing and translation in many languages; it reuses checkpoints only",
        files=("gemma-3-4b-it-q4_0.gguf",),
        gated=True,
    ),
    Entry(
        "smollm3-3b",
        "ggml-org/SmolLM3-3B-GGUF",
        "Q4_K_M",
        file_gb=1.92,
        kv_kb_per_token=74,
        best_use="questions and tools in six European languages; it can think first",
        files=("SmolLM3-Q4_K_M.gguf",),
    ),
    Entry(
        "granite4-3b",
        "ibm-granite/granite-4.0-micro-GGUF",
        "Q4_K_M",
        file_gb=2.10,
        kv_kb_per_token=82,
        best_use="tools, extraction and questions on documents, in twelve languages",
        files=("granite-4.0-micro-Q4_K_M.gguf",),
    ),
    Entry(
        "lfm2-1.2b",
        "LiquidAI/LFM2-1.2B-GGUF",
        "Q4_K_M",
        file_gb=0.73,
        kv_kb_per_token=12,
        best_use="extraction in little memory; a hybrid, whose licence limits large companies",
        files=("LFM2-1.2B-Q4_K_M.gguf",),
    ),
    Entry(
        "tinyllama",
        "TheBloke/TinyLlama-1.1B-Chat-v1.0-GGUF",
        "Q4_K_M",
        file_gb=0.67,
        kv_kb_per_token=23,
        best_use="short chats in English; a context of 2,048 tokens",
        files=("tinyllama-1.1b-chat-v1.0.Q4_K_M.gguf",),
    ),
    Entry(
        "olmoe",
        "allenai/OLMoE-1B-7B-0125-Instruct-GGUF",
        "Q4_K_M",
        file_gb=4.21,
        kv_kb_per_token=131,
        best_use="a 7B mixture of experts: decodes several times faster than a dense 7B",
        files=("OLMoE-1B-7B-0125-Instruct-Q4_K_M.gguf",),
    ),
    Entry(
        "qwen3.5-9b",
        "unsloth/Qwen3.5-9B-GGUF",
        "Q4_K_M",
        file_gb=5.68,
        kv_kb_per_token=33,
        best_use="the hardest questions; slow, and a hybrid that reuses checkpoints only",
        files=("Qwen3.5-9B-Q4_K_M.gguf",),
    ),
    Entry(
        "minilm",
        "sentence-transformers/all-MiniLM-L6-v2",
        "F16",
        file_gb=0.05,
        kv_kb_per_token=0,
        best_use="embeddings of English texts of up to 256 tokens",
        revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        kind="embedding",
    ),
    Entry(
        "minilm-multilingual",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "F16",
        file_gb=0.24,
        kv_kb_per_token=0,
        best_use="embeddings in 50 languages, of texts of up to 128 tokens",
        revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        kind="embedding",
    ),
    Entry(
        "granite-multilingual",
        "ibm-granite/granite-embedding-107m-multilingual",
        "F16",
        file_gb=0.22,
        kv_kb_per_token=0,
        best_use="embeddings for search in 12 languages, of texts of up to 512 tokens",
        revision="d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
        kind="embedding",
    ),
    Entry(
        "minilm-reranker",
        "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        "F16",
        file_gb=0.24,
        kv_kb_per_token=0,
        best_use="reranking in many languages, of a query and a text of up to 512 tokens",
        revision="1427fd652930e4ba29e8149678df786c240d8825",
        kind="rerank",
    ),
]

CATALOG = {entry.name: entry for entry in _ENTRIES}

# What `--quant` takes: the types that need no importance matrix and have fast CPU kernels.
QUANTS = ("Q4_0", "Q4_K_M", "Q5_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "F32")

# The most capable first, each with the cores that it needs to be of use in a chat. None is gated.
_RECOMMENDED = {
    "qwen3-4b": 4,
    "smollm2-1.7b": 2,
    "qwen2.5-1.5b": 2,
    "qwen2.5-0.5b": 1,
    "smollm2-360m": 1,
    "smollm2-135m": 1,
}


def recommend(free_gb: float, cores: int, among: Container[str] = CATALOG) -> Entry | None:
    names = (name for name, least_cores in _RECOMMENDED.items() if cores >= least_cores)
    suited = (CATALOG[name] for name in names if name in among)
    return next((entry for entry in suited if entry.memory_gb <= free_gb), None)
