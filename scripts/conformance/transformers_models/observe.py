"""Builds the model of a config.json, runs a prompt, and reads the cache that it filled."""

from __future__ import annotations

import inspect
import json
import struct
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import Json
from transformers.core_model_loading import revert_weight_conversion

from .classes import find_decoder
from .shapes_only import shapes_only
from .stores import ENCODER_LENGTH, Watcher, holds_cross_attention

PROMPT_LENGTH = 5


def build(config: Any, class_name: str) -> Any:
    with torch.device("meta"):
        model = getattr(transformers, class_name)._from_config(
            config, attn_implementation="eager", dtype=config.dtype or torch.bfloat16
        )
    model.set_experts_implementation("batched_mm")  # the others loop over routed tokens
    return model.eval()


def run_prompt(model: Any, encoder_decoder: bool) -> Any:
    prompt = torch.ones((1, PROMPT_LENGTH), dtype=torch.long, device="meta")
    inputs: Json = {"input_ids": prompt, "use_cache": True}
    if model.config.model_type == "granite4_vision":  # it leaves making a cache to generate()
        inputs["past_key_values"] = transformers.DynamicCache(config=model.config)
    source = "encoder_hidden_states" if encoder_decoder else "cross_attention_states"
    if source in inspect.signature(model.forward).parameters:
        embedding = model.get_input_embeddings().weight
        width = getattr(model.config, "encoder_hidden_size", embedding.shape[1])
        inputs[source] = embedding.new_empty((1, ENCODER_LENGTH, width))
    with shapes_only():
        return model(**inputs)


def watch_prompt(model: Any) -> Watcher:
    model = getattr(model, "thinker", model)
    is_blip = model.config.model_type == "blip"  # its decoder attends to an image
    encoder_decoder = model.config.is_encoder_decoder or is_blip
    if is_blip:
        model = model.text_decoder
    watcher = Watcher(model)
    try:
        with watcher.watching():
            inner = model.config.is_encoder_decoder or model.config.model_type == "mllama"
            watcher.output = run_prompt(model.get_decoder() if inner else model, encoder_decoder)
    except (ValueError, TypeError):  # a wrapper may insist on an image or a sound
        with watcher.watching():
            watcher.output = run_prompt(model.get_decoder(), encoder_decoder)
    return watcher


def stored(cache_layer: Any, attention: Any) -> Json | None:
    """One layer as kvcontract reports it: what must be stored, without transformers' copies."""
    keys = getattr(cache_layer, "keys", None)
    if keys is None or keys.numel() == 0 or holds_cross_attention(cache_layer):
        return None
    if keys.ndim != 4 or keys.shape[2] != PROMPT_LENGTH:
        raise ValueError("the cache does not hold one key per token")
    _, kv_heads, _, key_length = keys.shape
    value_length = cache_layer.values.shape[3]
    if latent := getattr(attention, "kv_a_proj_with_mqa", None):
        # Some classes store the latent in two parts, and others expand it first.
        kv_heads, key_length, value_length = 1, latent.out_features, 0
    elif hasattr(attention, "o_a_proj"):  # DeepSeek-V4 stores one vector, as both K and V
        value_length = 0
    return {
        "kv_heads": getattr(attention, "num_kv_heads", kv_heads),  # Falcon repeats them first
        "key_length": key_length,
        "value_length": value_length,
        "window": getattr(cache_layer, "sliding_window", None),
    }


def cache_layers(model: Any, cache: Any) -> list[Json | None]:
    if cache is None:
        _, decoder = find_decoder(model.config)
        return [None] * int(decoder.num_hidden_layers)
    attention = {
        module.layer_idx: module
        for module in model.modules()
        if hasattr(module, "layer_idx")
        and any(
            hasattr(module, name) for name in ("kv_a_proj_with_mqa", "o_a_proj", "query_key_value")
        )
    }
    layers = [stored(layer, attention.get(index)) for index, layer in enumerate(cache.layers)]
    if model.config.is_encoder_decoder:  # ProphetNet makes a slot for each layer of its encoder
        return [layer for layer in layers if layer]
    return layers + [None] * (len(cache) - len(layers))  # MiniMax lists its linear layers apart


def write_header(model: Any, path: Path) -> None:
    """Writes the header that save_pretrained would, and no data."""
    tied = model.all_tied_weights_keys
    state = {name: tensor for name, tensor in model.state_dict().items() if name not in tied}
    with shapes_only():
        state = revert_weight_conversion(model, state)
    header, start = {}, 0
    for name, tensor in state.items():
        end = start + 2 * tensor.numel()
        header[name] = {"dtype": "BF16", "shape": list(tensor.shape), "data_offsets": [start, end]}
        start = end
    text = json.dumps(header, separators=(",", ":")).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)


def observe(folder: Path, class_name: str, resave: bool) -> Json:
    """What the model in `folder` keeps. Its weights' header is written beside its config."""
    try:
        if resave:
            transformers.AutoConfig.from_pretrained(
                folder, trust_remote_code=False
            ).save_pretrained(folder)
        model = build(
            transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False), class_name
        )
        watcher = watch_prompt(model)
        layers = cache_layers(model, watcher.first_cache("update"))
        stores = watcher.stores(len(layers))
        write_header(model, folder / "model.safetensors")
    except Exception as error:  # a model may refuse a config in any way
        return {"refused": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
    return {"layers": layers, "stores": stores}
