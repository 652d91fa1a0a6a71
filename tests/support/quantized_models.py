"""Small random models in each type of weights that nucleo reads, and their true weights."""

import ctypes
import json

import gguf
import llama_cpp
import numpy as np
from safetensors.numpy import load_file, save_file

from reame.models import library
from reame.models.nuc.file import open_nuc
from reame_workers.backends.nucleo.loading import load_nucleo
from tests.support.rig import configured
from tests.support.tiny_models import write_gguf_model, write_hf_model


def write_quantized(folder, family, quant, **settings):
    """Returns the published folder, its GGUF and its .nuc. K types need a width of 256."""
    source = write_hf_model(folder / "hf", family, width=256, **settings)
    library.convert(str(source), folder / "m.gguf", quant)
    library.convert(str(folder / "m.gguf"), folder / "m.nuc", None)
    return source, folder / "m.gguf", folder / "m.nuc"


def quantized(values, kind):
    """A matrix's rows in a GGML type, as llama.cpp rounds them."""
    rows = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    addresses = (ctypes.c_void_p(array.ctypes.data) for array in (values, rows))
    sizes = map(ctypes.c_int64, (0, *values.shape))
    llama_cpp.llama_cpp._lib.ggml_quantize_chunk(int(kind), *addresses, *sizes, None)
    return rows


def write_mixed(source, output, type_names):
    """Copies a GGUF in F32, giving each of its matrices the next of these types."""
    reader, type_names = gguf.GGUFReader(source), iter(type_names)
    writer = gguf.GGUFWriter(output, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        if tensor.data.ndim == 2:
            kind = gguf.GGMLQuantizationType[next(type_names)]
            writer.add_tensor(tensor.name, quantized(tensor.data, kind), raw_dtype=kind)
        else:
            writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


def write_tiny_nuc(folder, architecture, **changes):
    """Returns a GGUF in F32 and a .nuc in Q8_0, with exactly the same weights."""
    path, rounded = folder / "tiny.gguf", folder / "rounded.gguf"
    library.convert(str(write_gguf_model(path, architecture, **changes)), rounded, "Q8_0")
    library.convert(str(rounded), path, "F32")
    library.convert(str(rounded), folder / "tiny.nuc", None)
    return path, folder / "tiny.nuc"


def round_like(folder, path):
    """Gives the folder the GGUF's weights as the gguf package reads them. Returns their types."""
    config, weights = (
        json.loads((folder / "config.json").read_text()),
        load_file(folder / "model.safetensors"),
    )
    family, head = config["model_type"], config["head_dim"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config["num_hidden_layers"])
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, original in weights.items():
        if original.ndim == 2:
            tensor = stored[names.get_name(name, try_suffixes=(".weight",))]
            values = gguf.dequantize(tensor.data, tensor.tensor_type)
            if family == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
                values = values.reshape(-1, head // 2, 2, values.shape[1]).swapaxes(1, 2)
            weights[name] = np.ascontiguousarray(values).reshape(original.shape)
    save_file(weights, folder / "model.safetensors")
    return {tensor.tensor_type.name for tensor in stored.values()}


def nucleo(path, threads=2, kernels="auto", kv_mb=48, kv_type="f16", context=None, **sections):
    memory = {"kv_mb": kv_mb, "kv_cache_type": kv_type}
    model = {"kernels": kernels, "context_length": context}
    config = configured(memory=memory, model=model, **sections)
    return load_nucleo(open_nuc(path), config, threads)
