"""Choosing the model among the files that repositories on Hugging Face have."""

import pytest

from reame.errors import UserError
from reame.models.gguf_names import model_files, pick_gguf


def split(stem, count):
    return [f"{stem}-{n:05}-of-{count:05}.gguf" for n in range(1, count + 1)]


def files(text):
    return [f"{stem}.gguf" for stem in text.split()]


CODER = "qwen2.5-coder-7b-instruct-q4_k_m"
REPOS = {
    "ggml-org/gemma-4-E2B-it-GGUF": files(
        "gemma-4-E2B-it-Q8_0 mmproj-gemma-4-E2B-it-Q8_0 mtp-gemma-4-E2B-it-Q4_0 "
        "mtp-gemma-4-E2B-it-Q8_0"
    ),
    "ggml-org/gpt-oss-120b-GGUF": files(
        "eagle3-gpt-oss-120b-BF16 eagle3-gpt-oss-120b-Q8_0 gpt-oss-120b-MXFP4"
    ),
    "ggml-org/Muse-Glimmer-30B-GGUF": files("Muse-Glimmer-30B-Q4_K_M dflash-Muse-Glimmer-30B-Q4_0"),
    "unsloth/gemma-4-31B-it-GGUF": files(
        "gemma-4-31B-it-UD-Q4_K_XL mmproj-BF16 mtp-gemma-4-31B-it MTP/gemma-4-31B-it-MTP-Q8_0 "
        "MTP/mtp-gemma-4-31B-it-BF16 imatrix_unsloth"
    ),
    "google/gemma-4-26B-A4B-it-qat-q4_0-gguf": files("gemma-4-26B-it-mmproj gemma-4-26B_q4_0-it"),
    "Qwen/Qwen2.5-Coder-7B-Instruct-GGUF": [*split(CODER, 2), f"{CODER}.gguf"],
    "DevQuasar/poolside.Laguna-S-2.1-GGUF": split("Q4_K_M/Laguna-S-2.1.f16.gguf.Q4_K_M.gguf", 6),
    "DevQuasar/xai-org.grok-2-GGUF": [
        "imatrix/xai-org.grok_imatrix.gguf",
        *split("xai-org.grok-2.Q4_K_M", 12),
    ],
    "jashepp/Ornith": files("Ornith-1.5-35B-A3B-MXFP4_MOE-Only-Imatrix z-combined-imatrix"),
    "ISTA-DASLab/Qwen3.8-27B-GSQ-RCO-GGUF": files(
        "Qwen3.8-27B-GSQ-RCO-IQ3_S-mtp mmproj-Qwen3.8-27B-BF16"
    ),
    "acme/with-draft": files("big-Q8_0 big-draft-Q4_K_M draft/s-Q4_0 big-F16 big-BF16"),
    "acme/only-draft": files("big-DRAFT-0.6B-Q4_0 big-DRAFT-0.6B-Q8_0"),
}


@pytest.mark.parametrize(
    ("repo", "quant", "chosen"),
    [
        ("ggml-org/gemma-4-E2B-it-GGUF", None, files("gemma-4-E2B-it-Q8_0")),
        ("ggml-org/gpt-oss-120b-GGUF", None, files("gpt-oss-120b-MXFP4")),
        ("unsloth/gemma-4-31B-it-GGUF", None, files("gemma-4-31B-it-UD-Q4_K_XL")),
        ("unsloth/gemma-4-31B-it-GGUF", "UD-Q4_K_XL", files("gemma-4-31B-it-UD-Q4_K_XL")),
        ("google/gemma-4-26B-A4B-it-qat-q4_0-gguf", "Q4_0", files("gemma-4-26B_q4_0-it")),
        ("Qwen/Qwen2.5-Coder-7B-Instruct-GGUF", None, files(CODER)),
        ("DevQuasar/poolside.Laguna-S-2.1-GGUF", "Q4_K_M", None),
        ("DevQuasar/xai-org.grok-2-GGUF", None, split("xai-org.grok-2.Q4_K_M", 12)),
        ("jashepp/Ornith", None, files("Ornith-1.5-35B-A3B-MXFP4_MOE-Only-Imatrix")),
        ("ISTA-DASLab/Qwen3.8-27B-GSQ-RCO-GGUF", "IQ3_S", files("Qwen3.8-27B-GSQ-RCO-IQ3_S-mtp")),
        ("acme/with-draft", None, files("big-Q8_0")),
        ("acme/with-draft", "F16", files("big-F16")),
        ("acme/only-draft", None, files("big-DRAFT-0.6B-Q4_0")),
    ],
)
def test_the_model_is_chosen_and_nothing_else(repo, quant, chosen):
    assert list(pick_gguf(repo, [*REPOS[repo], "README.md"], quant)) == (chosen or REPOS[repo])


@pytest.mark.parametrize(
    ("repo", "quant"),
    [
        ("ggml-org/gemma-4-E2B-it-GGUF", "Q4_0"),
        ("ggml-org/gpt-oss-120b-GGUF", "Q8_0"),
        ("ggml-org/Muse-Glimmer-30B-GGUF", "Q4_0"),
        ("unsloth/gemma-4-31B-it-GGUF", "Q8_0"),
    ],
)
def test_a_type_that_only_a_draft_head_has_is_refused(repo, quant):
    (model,) = model_files(REPOS[repo])
    with pytest.raises(UserError, match=f"it has {model}$"):
        pick_gguf(repo, REPOS[repo], quant)
