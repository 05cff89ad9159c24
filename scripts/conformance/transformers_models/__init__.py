"""Makes configs for every language model of transformers, and observes their caches."""

# Where a wrapper may keep its decoder's settings.
DECODER_KEYS = ("thinker_config", "vlm_config", "text_config", "decoder_config", "decoder")
