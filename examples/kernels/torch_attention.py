"""PyTorch's scaled_dot_product_attention over gathered pages, for decode, prefill and mixed.

kvcontract fuzz --kernel examples/kernels/torch_attention.py:attend --op mixed --with window,alibi
"""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def attend(case: Any) -> None:
    if case.soft_cap or case.sinks is not None or case.cache_dtype != case.query_dtype:
        raise NotImplementedError("PyTorch has no soft cap, sinks or quantised cache")
    case = case.to_torch(DEVICE)
    query_lens = case.query_lens.tolist()
    rows = zip(case.query.split(query_lens), case.out.split(query_lens), strict=True)
    for row, (query, out) in enumerate(rows):
        seq_len = int(case.seq_lens[row])
        if seq_len == 0 or len(query) == 0:
            out.zero_()
            continue
        first_query = seq_len - len(query)
        first_token = max(0, first_query + 1 - case.window) if case.window else 0
        tokens = torch.arange(first_token, seq_len, device=DEVICE)
        slots = case.block_table[row, tokens // case.block_size], tokens % case.block_size

        distance = torch.arange(first_query, seq_len, device=DEVICE)[:, None] - tokens
        mask = (distance >= 0) & (distance < (case.window or seq_len))
        if case.alibi_slopes is not None:
            mask = torch.where(mask, -case.alibi_slopes[:, None, None] * distance, -torch.inf)[None]

        heads_first = (query, case.key_cache[slots], case.value_cache[slots])
        out[:] = scaled_dot_product_attention(
            *(tensor.transpose(0, 1)[None] for tensor in heads_first),
            attn_mask=mask,
            scale=case.scale,
            enable_gqa=True,
        )[0].transpose(0, 1)
