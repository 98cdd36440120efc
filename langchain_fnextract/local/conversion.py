"""Convert safetensors weights of the SmolLM and Llama families to a GGUF file, without PyTorch."""

import json
import math
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - registers bfloat16 with NumPy
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray
from safetensors import safe_open
from tqdm import tqdm

from .vocabulary import write_vocabulary

Config = dict[str, Any]

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
_ROPE_TYPES = ("default", "linear", "llama3")
_QUANTIZATION_BLOCK_SIZE = 32


def read_config(path: Path) -> Config:
    """Read a model's config.json, and raise ValueError if its weights can't be converted."""
    config: Config = json.loads(path.read_bytes())
    if config.get("model_type") not in _ARCHITECTURES:
        raise ValueError(f"its architecture is {config.get('model_type')!r}, not SmolLM or Llama")
    if "quantization_config" in config:
        raise ValueError("its safetensors weights are already quantized")
    if (rope_type := _get_rope_parameters(config)["rope_type"]) not in _ROPE_TYPES:
        raise ValueError(f"its rope_type is {rope_type!r}, not one of {', '.join(_ROPE_TYPES)}")
    return config


def convert_to_gguf(source_directory: Path, output_path: Path, quantization: str | None) -> None:
    """Write the model in `source_directory` to `output_path`, one tensor in memory at a time."""
    config = read_config(source_directory / "config.json")
    architecture = _ARCHITECTURES[config["model_type"]]
    name_map = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(output_path, gguf.MODEL_ARCH_NAMES[architecture])
    _write_hyperparameters(writer, config)
    write_vocabulary(writer, source_directory, config)

    tensors = []
    for path, key, shape in _list_tensors(source_directory):
        name = name_map.get_name(key, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"the tensor {key!r} is not part of its architecture")
        tensor_type = _choose_tensor_type(name, shape, quantization)
        byte_count = math.prod(gguf.quant_shape_to_byte_shape(shape, tensor_type))
        writer.add_tensor_info(name, shape, np.dtype(np.float32), byte_count, tensor_type)
        tensors.append((path, key, tensor_type))
    rope_factors = _compute_rope_factors(config)
    if rope_factors is not None:
        writer.add_tensor_info(
            "rope_freqs.weight", rope_factors.shape, rope_factors.dtype, rope_factors.nbytes
        )

    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for path, key, tensor_type in tqdm(tensors, "Converting", unit="tensor", leave=False, mininterval=1):
            writer.write_tensor_data(gguf.quantize(_read_tensor(path, key, config), tensor_type))
        if rope_factors is not None:
            writer.write_tensor_data(rope_factors)
    finally:
        writer.close()


def _list_tensors(directory: Path) -> list[tuple[Path, str, list[int]]]:
    """Return the file, key and shape of each weight tensor."""
    tensors = []
    for path in sorted(directory.glob("model*.safetensors")):
        with safe_open(path, "np") as file:
            keys = file.keys()
            tensors += [(path, key, file.get_slice(key).get_shape()) for key in keys if "inv_freq" not in key]
    if not tensors:
        raise ValueError("it has no safetensors weights")
    return tensors


def _choose_tensor_type(name: str, shape: list[int], quantization: str | None) -> GGMLQuantizationType:
    if len(shape) == 1:
        return GGMLQuantizationType.F32
    if quantization is None or shape[-1] % _QUANTIZATION_BLOCK_SIZE:
        return GGMLQuantizationType.F16
    if name in ("token_embd.weight", "output.weight"):  # their rounding errors affect the logits directly
        return GGMLQuantizationType.Q8_0
    return GGMLQuantizationType[quantization]


def _read_tensor(path: Path, key: str, config: Config) -> NDArray[np.float32]:
    """Read one tensor. Query and key rows are reordered, since llama.cpp interleaves rotary pairs."""
    with safe_open(path, "np") as file:
        tensor: NDArray[np.float32] = file.get_tensor(key).astype(np.float32)
    if ".q_proj." not in key and ".k_proj." not in key:
        return tensor
    rotary_halves = tensor.reshape(-1, 2, _get_head_size(config) // 2, *tensor.shape[1:])
    return rotary_halves.swapaxes(1, 2).reshape(tensor.shape)


def _write_hyperparameters(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(_get_head_size(config))
    writer.add_value_length(_get_head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    rope = _get_rope_parameters(config)
    writer.add_rope_dimension_count(_get_head_size(config))
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])


def _get_head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _get_rope_parameters(config: Config) -> Config:
    rope_config = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rope_type = rope_config.get("type", "default")
    return {"rope_theta": config.get("rope_theta", 10_000.0), "rope_type": rope_type, **rope_config}


def _compute_rope_factors(config: Config) -> NDArray[np.float32] | None:
    """Return the divisor of each rotary frequency under Llama 3's scaling, or None for any other."""
    rope = _get_rope_parameters(config)
    if rope["rope_type"] != "llama3":
        return None
    head_size = _get_head_size(config)
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    rotation_counts = rope["original_max_position_embeddings"] / wavelengths
    bounds = [rope["low_freq_factor"], rope["high_freq_factor"]]
    scales = np.interp(rotation_counts, bounds, [1 / rope["factor"], 1])
    return np.asarray(1 / scales, np.float32)
