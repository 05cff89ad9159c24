"""Prints whether the server's own parser takes each config in the JSON list on standard input."""

import json
import sys

from shortfin_apps.llm.components.config_struct import ModelParams


def is_accepted(config: object) -> bool:
    try:
        return bool(ModelParams.from_json(json.dumps(config)).paged_kv_block_size_elements)
    except Exception:  # the server catches none of them
        return False


if __name__ == "__main__":
    print(json.dumps([is_accepted(config) for config in json.load(sys.stdin)]))
