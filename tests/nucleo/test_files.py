"""`.nuc` files that are wrong, models that nucleo cannot run, and the choice of engine."""

import itertools
import struct

import msgspec
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from reame.errors import UserError
from reame.models import library
from reame.models.nuc.file import open_nuc
from reame_workers.backends.protocol import Span
from tests.support.quantized_models import nucleo, write_mixed, write_quantized
from tests.support.servers import assert_one_line, reame
from tests.support.tiny_models import write_gguf_model


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_quantized(tmp_path_factory.mktemp("model"), "qwen2", "Q4_K_M")[1:]


@given(st.data())
def test_any_changed_or_missing_byte_is_refused(files, data):
    content, path = bytearray(files[1].read_bytes()), files[1].with_name("broken.nuc")
    places = st.integers(0, 11) | st.integers(16, 39) | st.integers(64, len(content) - 1)
    place = data.draw(places | st.integers(len(content) - 2000, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= data.draw(st.integers(1, 255))
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    with pytest.raises(UserError, match=r"damaged|not a \.nuc|format version"):
        open_nuc(path)


@given(st.data())
def test_a_manifest_with_a_right_checksum_and_wrong_numbers_is_refused_or_harmless(files, data):
    content, path = files[1].read_bytes(), files[1].with_name("forged.nuc")
    (start,) = struct.unpack_from("<Q", content, 16)
    manifest = msgspec.json.decode(content[start:])
    number = data.draw(
        st.sampled_from([0, -64, 1, 32, 64, 256, 512, 2**17, 2**31, 2**40, start - 128])
    )
    name = data.draw(st.sampled_from(sorted(manifest["tensors"])))
    match data.draw(st.sampled_from(["shape", "offset", "type", "drop"])):
        case "shape":
            manifest["shape"][data.draw(st.sampled_from(sorted(manifest["shape"])))] = number
        case "offset":
            manifest["tensors"][name][1] = number
        case "type":
            manifest["tensors"][name][0] = data.draw(st.sampled_from(["F32", "Q8_0", "Q6_K", "Q9"]))
        case "drop":
            del manifest["tensors"][name]
    text = msgspec.json.encode(manifest)
    sizes = struct.pack("<QQ", len(text), xxhash.xxh3_64_intdigest(text))
    path.unlink(missing_ok=True)
    path.write_bytes(content[:24] + sizes + content[40:start] + text)
    try:
        backend, _ = nucleo(path)
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert backend.run([Span(0, [271], [0])]).shape == (1, 272)


def test_a_newer_file_and_an_unsupported_model_are_refused_in_one_line(files, tmp_path):
    content = files[1].read_bytes()
    (tmp_path / "new.nuc").write_bytes(content[:8] + b"\3" + content[9:])
    assert_one_line(reame("run", tmp_path / "new.nuc", "hi"), "format version 3", "upgrade")
    mamba = write_gguf_model(tmp_path / "m.gguf", "mamba")
    assert_one_line(reame("convert", mamba, "-o", tmp_path / "m.nuc"), "mamba", "--engine llama")
    ternary = write_mixed(
        write_quantized(tmp_path / "exact", "llama", "F32")[1],
        tmp_path / "ternary.gguf",
        itertools.repeat("TQ2_0"),
    )
    with pytest.raises(UserError, match="--quant Q8_0"):
        library.convert(str(ternary), tmp_path / "m.nuc", None)
    (tmp_path / "cut.gguf").write_bytes(files[0].read_bytes()[:-500])
    with pytest.raises(UserError, match="truncated"):
        library.convert(str(tmp_path / "cut.gguf"), tmp_path / "m.nuc", None)
    assert not (tmp_path / "m.nuc").exists()
