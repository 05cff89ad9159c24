"""The config files to try for a model type."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import transformers
from harness import Json

from .classes import find_decoder, model_classes
from .needs import DECODER_NEEDS, WRAPPER_NEEDS
from .switches import BLOCK_COUNT, switches_for

# Sizes that all differ, each under every name that a class may give it. A stated head size is
# not the embedding's share, and an encoder's sizes are not its decoder's.
WIDTH, QUERY_HEADS = 1536, 12
SIZES: dict[int, str] = {
    BLOCK_COUNT: "num_hidden_layers n_layer n_layers num_layers layers decoder_layers"
    " num_decoder_layers decoder_num_hidden_layers",
    WIDTH: "hidden_size n_embd d_model embed_dim emb_dim dim",
    QUERY_HEADS: "num_attention_heads n_head n_heads num_heads attention_heads"
    " decoder_attention_heads num_decoder_attention_heads decoder_num_attention_heads",
    3: "num_key_value_heads",
    96: "head_dim dim_head d_kv",
    72: "kv_lora_rank",
    88: "q_lora_rank",
    24: "qk_rope_head_dim",
    40: "qk_nope_head_dim",
    48: "v_head_dim",
    2: "encoder_layers num_encoder_layers encoder_num_hidden_layers",
    4: "encoder_attention_heads num_encoder_attention_heads encoder_num_attention_heads",
}
SIZE_OF_KEY = {key: size for size, keys in SIZES.items() for key in keys.split()}


@dataclasses.dataclass(frozen=True)
class Variant:
    name: str
    config: Json
    resave: bool = False  # pass it through its class, which writes out every default


class Variants:
    """Variants of one model type. Each states only what it changes, and omits the other keys."""

    def __init__(self, model_type: str) -> None:
        self._model_type = model_type
        self._path, self._decoder = find_decoder(transformers.CONFIG_MAPPING[model_type]())
        self._keys = {field.name for field in dataclasses.fields(self._decoder)}

    def resizings(self) -> Iterator[Json]:
        """New sizes, the most thorough first: some classes tie their width to a vision tower's."""
        sizes: dict[str, Any] = {
            key: size for key, size in SIZE_OF_KEY.items() if key in self._keys
        }
        if "kv_lora_rank" in sizes:  # every query head has its own key, expanded from the latent
            sizes["num_key_value_heads"] = QUERY_HEADS
            sizes.pop("head_dim", None)
        if {"num_layers", "num_decoder_layers"} <= self._keys:
            sizes["num_layers"] = SIZE_OF_KEY["encoder_layers"]
        yield sizes
        yield {key: size for key, size in sizes.items() if key != "head_dim"}
        depth = {key: size for key, size in sizes.items() if size == BLOCK_COUNT}
        if "num_key_value_heads" in sizes:
            yield depth | {"num_key_value_heads": 2}
        yield depth

    def saved(self, sizes: Json) -> Variant:
        return Variant("saved", self._config(sizes), resave=True)

    def others(self, sizes: Json) -> Iterator[Variant]:
        yield Variant("sizes", self._config(sizes))
        yield Variant("defaults", self._config({}))
        aliases = {own: usual for usual, own in self._decoder.attribute_map.items() if own in sizes}
        if aliases:
            yield Variant("aliases", self._config({aliases.get(k, k): v for k, v in sizes.items()}))
        yield Variant("scaled", self._config(self._scaled()))
        if self._path:
            if self._accepts_flat_keys():
                yield Variant("flat", {"model_type": self._model_type, **sizes})
            if self._decoder.model_type in model_classes():
                return  # its switches are tried under its own model type
        for name, settings in switches_for(inspect.getsource(type(self._decoder))).items():
            yield Variant(name, self._config(sizes, settings))

    def _accepts_flat_keys(self) -> bool:
        """Whether the wrapper reads its decoder's keys from the top level, as in older files."""
        config = transformers.CONFIG_MAPPING[self._model_type](intermediate_size=1001)
        return bool(getattr(find_decoder(config)[1], "intermediate_size", None) == 1001)

    def _scaled(self) -> Json:
        """Changes the width and the query heads alone, so that a default differs from a formula."""
        factors = {WIDTH: 4, QUERY_HEADS: 2}
        sizes: Json = {}
        for key in sorted(self._keys & SIZE_OF_KEY.keys()):
            if SIZE_OF_KEY[key] == BLOCK_COUNT:
                sizes[key] = BLOCK_COUNT
            elif SIZE_OF_KEY[key] in factors:
                sizes[key] = vars(self._decoder)[key] * factors[SIZE_OF_KEY[key]]
        return sizes

    def _config(self, sizes: Json, switch: Json | None = None) -> Json:
        settings = sizes | DECODER_NEEDS.get(self._decoder.model_type, {})
        settings |= DECODER_NEEDS.get(self._model_type, {}) | (switch or {})
        for key in reversed(self._path):
            settings = {key: settings}
        wrapper = WRAPPER_NEEDS.get(self._model_type, {})
        return {"model_type": self._model_type, **settings, **wrapper}
