"""What some classes must be given before they will build or run, by model type."""

from __future__ import annotations

from harness import Json

from .switches import cycle


def rope(**parameters: object) -> Json:
    return {"rope_type": "default", "rope_theta": 1e4, **parameters}


EXPERTS = {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2}
IMAGE_TOKENS = {
    "vocabulary_map": {
        "<image>": 3,
        "<|extra_200|>": 4,
        "IMGIMGAZ": 5,
        "<|visual token 000000|>": 6,
    }
}
CROSS_ATTENDS = {"is_decoder": True, "add_cross_attention": True}
COMPASS_ROPE = {"full_attention": rope(), "sliding_attention": rope()}
INDEXER = {
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 128,
    "indexer_budget": 16,
    "indexer_compress_ratio": 4,
}

# Added to the decoder's settings.
DECODER_NEEDS: dict[str, Json] = {
    "bamba": {"attn_layer_indices": [2, 7]},
    "chameleon": IMAGE_TOKENS,
    "cohere_asr": {"encoder_config": {"hidden_size": 1536}},
    "cohere_compass_text": {"rope_parameters": COMPASS_ROPE},
    "cpmant": {"prompt_length": 0},
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": EXPERTS | {"mlp_layer_types": cycle("dense")},
    "deepseek_v2": EXPERTS,
    "diffllama": {"num_key_value_heads": 4},
    "diffusion_gemma_text": {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32},
    "dots1": EXPERTS,
    "encoder-decoder": CROSS_ATTENDS,
    "esm": {"vocab_size": 33},
    "exaone4_5": {"model_type": "exaone4_5_text"},
    "gemma3n_text": {"num_kv_shared_layers": 3},
    "glm4v_text": {"partial_rotary_factor": 0.5},
    "glm5_next_text": {"qk_rope_head_dim": 0},
    "gpt_neo": {"attention_types": [[["global"], 9]]},
    "granitemoehybrid": {"layer_types": cycle("mamba", "attention", "mamba")},
    "hunyuan_vl_text": {"head_dim": 96, "rope_parameters": rope(mrope_section=[12, 12, 12, 12])},
    "kolibri1_1": {"index_num_heads": 2},
    "lfm2_moe": {"layer_types": cycle("conv", "conv", "full_attention")},
    "longcat_flash": {"head_dim": 24},
    "moonshine_streaming": {"num_key_value_heads": 12},
    "qwen4_exp_text": INDEXER,
    "reformer": {"is_decoder": True},
    "speech-encoder-decoder": CROSS_ATTENDS,
    "step3p5": {"sliding_window": 40},
    "unlimited_ocr_text": {"num_key_value_heads": 12},
    "vision-encoder-decoder": CROSS_ATTENDS,
    "xmod": {"default_language": "en_XX"},
    "zamba2": {"layers_block_type": cycle("mamba", "mamba", "hybrid")},
}

# Added beside the decoder's settings, in a wrapper.
WRAPPER_NEEDS: dict[str, Json] = {
    "aya_vision": {"vision_config": {"model_type": "siglip_vision_model"}},
    "emu3": IMAGE_TOKENS,
    "granite4_vision": {"deepstack_layer_map": [[-1, 0]], "downsample_rate": "4/8"},
    "qwen2_5_omni": {"enable_audio_output": False},
    "qwen3_omni_moe": {"enable_audio_output": False},
}
