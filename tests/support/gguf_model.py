"""Converts a SmolLM2 checkpoint, as Hugging Face stores it, to an 8-bit GGUF file for llama.cpp."""

import json
import struct

import gguf
import numpy as np

SOURCE_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def convert(source, destination, name):
    config = _read_json(source / "config.json")
    writer = gguf.GGUFWriter(destination, gguf.MODEL_ARCH_NAMES[gguf.MODEL_ARCH.LLAMA])
    writer.add_name(name)
    _add_dimensions(writer, config)
    _add_tokenizer(writer, source, config)
    _add_weights(writer, source / "model.safetensors", config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_dimensions(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer, source, config):
    tokenizer = _read_json(source / "tokenizer.json")
    text_by_id = {token_id: text for text, token_id in tokenizer["model"]["vocab"].items()}
    control_ids = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    ids = range(config["vocab_size"])

    # llama.cpp's names for byte-level BPE, and for this model's way of splitting text before it.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text_by_id[token_id] for token_id in ids])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token_id in control_ids else gguf.TokenType.NORMAL for token_id in ids]
    )
    # Older tokenizer files write a merge as "a b", and newer ones as a pair.
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([" ".join(merge) if isinstance(merge, list) else merge for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    # The chat template already opens with that token.
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read_json(source / "tokenizer_config.json")["chat_template"])


def _add_weights(writer, path, config):
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _read_tensors(path):
        gguf_name = gguf_names.get_name(name, try_suffixes=[".weight"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = _interleave_rotary_pairs(weights, _head_size(config))
        if weights.ndim == 1:
            # llama.cpp wants the norms at full precision.
            writer.add_tensor(gguf_name, weights)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)


def _read_tensors(path):
    """A safetensors file is the length of a JSON index, the index, and then the tensors' bytes."""
    with path.open("rb") as file:
        [index_bytes] = struct.unpack("<Q", file.read(8))
        index = json.loads(file.read(index_bytes))
        data_start = file.tell()
        for name, entry in index.items():
            if name == "__metadata__":
                continue
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} is {entry['dtype']}, and only BF16 can be converted")
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            raw = np.frombuffer(file.read(end - start), np.uint8)
            yield name, gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(entry["shape"])


def _interleave_rotary_pairs(weights, head_size):
    """Hugging Face rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    half = head_size // 2
    rows = [
        head_start + pair + offset
        for head_start in range(0, len(weights), head_size)
        for pair in range(half)
        for offset in (0, half)
    ]
    return weights[rows]


def _head_size(config):
    return config["hidden_size"] // config["num_attention_heads"]


def _read_json(path):
    return json.loads(path.read_bytes())
