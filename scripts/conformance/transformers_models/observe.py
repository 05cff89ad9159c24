"""Builds the model of a config.json, runs a prompt, and reads the cache that it filled."""

from __future__ import annotations

import inspect
import json
import struct
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from harness import Json
from transformers.core_model_loading import revert_weight_conversion

from .classes import find_decoder
from .shapes_only import shapes_only

PROMPT_LENGTH = 5


def build(config: Any, class_name: str) -> Any:
    with torch.device("meta"):
        model = getattr(transformers, class_name)._from_config(
            config, attn_implementation="eager", dtype=torch.bfloat16
        )
    model.set_experts_implementation("batched_mm")  # the others loop over routed tokens
    return model.eval()


def run_prompt(model: Any, encoder_decoder: bool) -> None:
    prompt = torch.ones((1, PROMPT_LENGTH), dtype=torch.long, device="meta")
    inputs: Json = {"input_ids": prompt, "use_cache": True}
    if model.config.model_type == "granite4_vision":  # it leaves making a cache to generate()
        inputs["past_key_values"] = transformers.DynamicCache(config=model.config)
    if encoder_decoder and "encoder_hidden_states" in inspect.signature(model.forward).parameters:
        width = model.get_input_embeddings().weight.shape[1]
        inputs["encoder_hidden_states"] = prompt.new_empty((1, 3, width), dtype=torch.bfloat16)
    with shapes_only():
        model(**inputs)


def filled_cache(model: Any) -> Any:
    """The first cache that a text prompt writes K and V to, or None. Not every model returns it."""
    model = getattr(model, "thinker", model)
    encoder_decoder = model.config.is_encoder_decoder
    cache_class = transformers.Cache
    with mock.patch.object(
        cache_class, "update", autospec=True, side_effect=cache_class.update
    ) as update:
        try:
            run_prompt(model.get_decoder() if encoder_decoder else model, encoder_decoder)
        except (ValueError, TypeError):  # a wrapper may insist on an image or a sound
            update.reset_mock()
            run_prompt(model.get_decoder(), encoder_decoder)
    return update.call_args_list[0].args[0] if update.called else None


def stored(cache_layer: Any, attention: Any) -> Json | None:
    """One layer as kvcontract reports it: what must be stored, without transformers' copies."""
    keys = getattr(cache_layer, "keys", None)
    if keys is None or keys.numel() == 0:
        return None
    if keys.ndim != 4 or keys.shape[2] != PROMPT_LENGTH:
        raise ValueError("the cache does not hold one key per token")
    _, kv_heads, _, key_length = keys.shape
    value_length = cache_layer.values.shape[3]
    if latent := getattr(attention, "kv_a_proj_with_mqa", None):
        # Some classes store the latent in two parts, and others expand it first.
        kv_heads, key_length, value_length = 1, latent.out_features, 0
    return {
        "kv_heads": getattr(attention, "num_kv_heads", kv_heads),  # Falcon repeats them first
        "key_length": key_length,
        "value_length": value_length,
        "window": getattr(cache_layer, "sliding_window", None),
    }


def cache_layers(model: Any) -> list[Json | None]:
    cache = filled_cache(model)
    if cache is None:
        _, decoder = find_decoder(model.config)
        return [None] * int(decoder.num_hidden_layers)
    attention = {
        module.layer_idx: module
        for module in model.modules()
        if hasattr(module, "layer_idx")
        and (hasattr(module, "kv_a_proj_with_mqa") or hasattr(module, "query_key_value"))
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
    """The layers of the model in `folder`, whose weights' header is written beside its config."""
    try:
        if resave:
            transformers.AutoConfig.from_pretrained(folder).save_pretrained(folder)
        model = build(transformers.AutoConfig.from_pretrained(folder), class_name)
        layers = cache_layers(model)
        write_header(model, folder / "model.safetensors")
    except Exception as error:  # a model may refuse a config in any way
        return {"refused": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
    return {"layers": layers}
