"""Settings that change a cache or its weights, to be tried one at a time on a resized config."""

from __future__ import annotations

from harness import Json

BLOCK_COUNT = 9  # longer than the period of every default layer pattern


def cycle(*items: object) -> list[object]:
    return [items[layer % len(items)] for layer in range(BLOCK_COUNT)]


FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"

# Tried on every decoder: published files carry keys that their class does not declare.
ANY_CLASS: dict[str, Json] = {
    "head_dim": {"head_dim": 80},
    "kv_heads": {"num_key_value_heads": 2},
    "window": {"sliding_window": 56},
    "null_head_dim": {"head_dim": None},
    "null_kv_heads": {"num_key_value_heads": None},
    "layer_types": {"sliding_window": 56, "layer_types": cycle(FULL, SLIDING, SLIDING, FULL)},
}

# Tried where the class's source names the first key, or the word after the colon.
BY_KEY: dict[str, Json] = {
    "null_window": {"sliding_window": None},
    "use_window": {"use_sliding_window": True, "sliding_window": 56, "max_window_layers": 5},
    "use_default_window": {"use_sliding_window": True, "max_window_layers": 3},
    "no_window": {"use_sliding_window": False, "sliding_window": 56, "max_window_layers": 5},
    "window_layers": {"max_window_layers": 5},
    "window_pattern": {"sliding_window_pattern": 3},
    "window_size": {"sliding_window_size": 56},
    "no_sliding:use_sliding_window": {"use_sliding_window": False},
    "latent_sliding:swa_qk_rope_head_dim": {"swa_kv_lora_rank": 104, "swa_qk_rope_head_dim": 16},
    "unrolled": {"num_layers_per_stack": 3, "H_cycles": 1, "L_cycles": 2},
    "cycles": {"H_cycles": 1, "L_cycles": 2},
    "padded_heads": {"pad_head_dim_to_multiple_of": 48},
    "dense_prefix": {"first_k_dense_replace": 2},
    "prefix_pattern": {"prefix_dense_sliding_window_pattern": 2, "first_k_dense_replace": 3},
    "global_every": {"global_attn_every_n_layers": 5},
    "global_attention_every": {"global_attention_every_n_layers": 3},
    "local_window": {"local_attention_window": 56},
    "local_attention": {"local_attention": 56},
    "local_layers": {"local_layer_ids": [1, 2, 6]},
    "sliding_heads": {"swa_num_key_value_heads": 6, "swa_head_dim": 80},
    "sliding_query_heads": {
        "attention_other_setting": {"num_attention_heads": 18},
        "sliding_window": 56,
        "layer_types": cycle(FULL, SLIDING),
    },
    "query_heads_per_layer": {"num_attention_heads_per_layer": cycle(12, 18)},
    "bidirectional": {"use_bidirectional_attention": True},
    "bidirectional_all": {"use_bidirectional_attention": "all"},
    "chunk": {"attention_chunk_size": 56},
    "null_chunk": {"attention_chunk_size": None},
    "rope_interval": {"no_rope_layer_interval": 3},
    "rope_layers": {"no_rope_layers": cycle(0, 1, 1)},
    "rope_window:no_rope_layers": {"use_sliding_window": True, "sliding_window": 56},
    "empty_rope_layers": {"no_rope_layers": []},
    "multi_head": {"multi_query": False},
    "new_decoder": {"new_decoder_architecture": True, "num_kv_heads": 3},
    "new_decoder_default": {"new_decoder_architecture": True},
    "n_embed": {"n_embed": 960},
    "kv_groups": {"num_attention_groups": 2},
    "attn_config": {"attn_config": {"kv_n_heads": 3, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "kv_channels": {"kv_channels": 80},
    "attention_head_dim": {"attention_head_dim": 80},
    "embedding_projection": {"word_embed_proj_dim": 200},
    "gpt_neo_local": {"attention_types": [[["global", "local", "local"], 3]], "window_size": 56},
    "shared_kv": {"num_kv_shared_layers": 2},
    "kv_sources": {"kv_source_layers": [0, 1, 2, 3, 4, 4, 6, 7, 8]},
    "global_heads": {"global_head_dim": 80, "num_global_key_value_heads": 2},
    "k_is_v": {"attention_k_eq_v": True, "global_head_dim": 80, "num_global_key_value_heads": 2},
    "per_layer": {"per_layer_config": {"05": {"head_dim": 80}, "08": {"head_dim": 80}}},
    "cross_layers": {"cross_attention_layers": [2, 7]},
    "full_interval": {"full_attention_interval": 3},
    "group_size": {"layer_group_size": 4},
    "attention_period": {"attn_layer_period": 3, "attn_layer_offset": 1},
    "attention_indices": {"attn_layer_indices": [1, 6]},
    "full_indices": {"full_attn_idxs": [1, 6]},
    "block_types": {"block_types": ["attention", "recurrent"], "attention_window_size": 56},
    "block_pattern": {"hybrid_override_pattern": "M*-EM*M-M"},
    "block_list": {"layers_block_type": cycle("mamba", "attention", "mamba")},
    "hybrid_list": {"layers_block_type": cycle("mamba", "hybrid", "mamba")},
    "linear_lists": {
        "linear_attn_config": {"full_attn_layers": [3, 9], "kda_layers": [1, 2, 4, 5, 6, 7, 8]}
    },
    "linear:linear_attention": {"layer_types": cycle(LINEAR, FULL, LINEAR)},
    "conv:conv": {"layer_types": cycle("conv", FULL, "conv")},
    "hybrid:hybrid_sliding": {
        "layer_types": cycle("hybrid_sliding", "hybrid"),
        "sliding_window": 56,
    },
    "direct_query": {"q_lora_rank": None},
    "qk_norm": {"use_qk_norm": True},
    "qk_layernorm": {"qk_layernorm": True},
    "whole_qk_norm": {"qk_norm_type": "olmo"},
    "prediction_layers": {"num_nextn_predict_layers": 1},
    "decoder": {"is_decoder": True},
    # The sizes of stores.
    "mamba": {"state_size": 20, "conv_kernel": 3, "expand": 3},
    "mamba2:n_groups": {
        "num_heads": 18, "head_dim": 256, "expand": 3, "n_groups": 3, "conv_kernel": 3,
        "mamba_num_heads": 18, "mamba_head_dim": 40, "state_size": 20, "ssm_state_size": 20,
        "hidden_size": 1536,
    },
    "mamba_hybrid": {
        "mamba_d_state": 20, "mamba_d_conv": 3, "mamba_expand": 3, "mamba_n_heads": 18,
        "n_mamba_heads": 18, "mamba_n_groups": 3, "mamba_ngroups": 3, "mamba_d_ssm": 720,
    },
    "mamba_old_names:mamba_dt_min": {"mamba_n_groups": 2, "mamba_d_conv": 3},
    "mamba_width": {"mamba_d_ssm": None},
    "mamba_dtype": {"mamba_ssm_cache_dtype": "bfloat16"},
    "delta_net": {
        "linear_num_key_heads": 5, "linear_num_value_heads": 10, "linear_key_head_dim": 24,
        "linear_value_head_dim": 40, "linear_conv_kernel_dim": 3,
    },
    "kda": {"linear_num_heads": 5, "linear_head_dim": 24, "linear_conv_kernel_dim": 3},
    "kda_section": {
        "linear_attn_config": {"num_heads": 5, "head_dim": 24, "short_conv_kernel_size": 3}
    },
    "short_conv": {"short_conv_kernel_size": 3},
    "conv_cache": {"conv_L_cache": 5, "layer_types": cycle("conv", FULL)},
    "conv_kernel": {"conv_kernel_size": 3},
    "conv_alias": {"sconv_kernel_size": 3},
    "cca": {"cca_time0": 3, "cca_time1": 4},
    "lru": {"lru_width": 960, "conv1d_width": 3},
    "xlstm": {"qk_dim_factor": 0.25, "v_dim_factor": 0.75, "num_heads": 4},
    "ple": {"ple_layer_ids": [2], "ple_conv_kernel_size": 3, "ngram_size": 5, "eos_token_id": 1},
    "index_width": {"index_head_dim": 80},
    "index_types": {"indexer_types": cycle("full", "shared", "full")},
    "index_pattern": {"index_topk_pattern": "FSFFSSFFS"},
    "index_period": {"index_topk_freq": 3, "index_skip_topk_offset": 1},
    "index_pool": {"index_kpool": 8},
    "index_ratio": {"indexer_compress_ratio": 8, "indexer_head_dim": 112},
    "no_index": {"use_dsa": False},
    "index_list:indexed_attention": {
        "layer_types": cycle(FULL, "indexed_attention"), "index_n_heads": 3,
    },
    "index_section": {
        "sparse_attention_config": {
            "sparse_index_dim": 112, "sparse_num_index_heads": 3,
            "sparse_attention_freq": cycle(0, 1),
        },
    },
    "index_sources:index_layers": {
        "layer_types": cycle(SLIDING, "indexed_attention"),
        "kv_source_layers": [0, 1, 2, 1, 4, 5, 6, 5, 8],
        "index_layers": [1, 5],
    },
    "compression": {"compress_ratios": [*cycle(0, 4, 128, 4), 0], "qk_rope_head_dim": 16},
    "compression_rates": {
        "compress_rates": {"compressed_sparse_attention": 8, "heavily_compressed_attention": 32}
    },
    "compression_old_rates": {"compress_rate_csa": 8, "compress_rate_hca": 32},
}  # fmt: skip


def switches_for(source: str) -> dict[str, Json]:
    """The switches that apply to the config class with this source."""
    chosen = dict(ANY_CLASS)
    for label, settings in BY_KEY.items():
        name, _, word = label.partition(":")
        key = word or next(iter(settings))
        if f'"{key}"' in source or f"    {key}: " in source:
            chosen[name] = settings
    return chosen
