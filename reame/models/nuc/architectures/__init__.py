"""The architectures that nucleo runs. Each file says how one family differs from Llama."""

from reame.models.nuc.architectures.gemma3 import Gemma3
from reame.models.nuc.architectures.granite import Granite, GraniteMoe
from reame.models.nuc.architectures.lfm2 import Lfm2
from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.architectures.olmoe import Olmoe
from reame.models.nuc.architectures.phi3 import Phi3
from reame.models.nuc.architectures.qwen import Qwen, QwenMoe
from reame.models.nuc.architectures.smollm3 import SmolLm3

# By their names in a GGUF.
ARCHITECTURES: dict[str, type[Llama]] = {
    "gemma3": Gemma3,
    "granite": Granite,
    "granitemoe": GraniteMoe,
    "lfm2": Lfm2,
    "llama": Llama,
    "olmoe": Olmoe,
    "phi3": Phi3,
    "qwen2": Qwen,
    "qwen3": Qwen,
    "qwen3moe": QwenMoe,
    "smollm3": SmolLm3,
}
