"""Which model types are language models, and where each keeps its decoder's settings."""

from __future__ import annotations

from functools import cache
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from . import DECODER_KEYS

TASKS = (
    "MASKED_LM",
    "CAUSAL_LM",
    "IMAGE_TEXT_TO_TEXT",
    "MULTIMODAL_LM",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "SPEECH_SEQ_2_SEQ",
)


@cache
def model_classes() -> dict[str, str]:
    """The class to build for each model type: that of the last task which lists it."""
    classes: dict[str, str] = {}
    for task in TASKS:
        classes |= getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES")
    return dict(sorted(classes.items()))


def find_decoder(config: Any) -> tuple[list[str], Any]:
    """The keys that lead from a wrapper to its decoder's config, and that config."""
    for key in DECODER_KEYS:
        if isinstance(inner := getattr(config, key, None), transformers.PreTrainedConfig):
            path, decoder = find_decoder(inner)
            return [key, *path], decoder
    return [], config
