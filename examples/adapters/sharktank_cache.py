"""sharktank's paged cache and attention (amdsharktank 3.9), in the shortfin contract's layout.

kvcontract fuzz --runtime shortfin --kernel examples/adapters/sharktank_cache.py:attend_torch \
  --set attention_head_count_kv=2 --set key_length=12 --set block_size=4 --set cache_dtype=f32

IREE compiles the read of the pages anew for each of their shapes, so fix those.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from amdsharktank.layers.kv_cache import CacheAllocation
from amdsharktank.layers.paged_attention import DefaultPagedKVCache, PagedGQAttention


def cache_of(case: Any) -> Any:
    if case.cache_dtype != case.query_dtype:
        raise NotImplementedError("the adapter has no quantisers")
    layer_elements = 2 * case.attention_head_count_kv * case.block_size * case.key_length
    return DefaultPagedKVCache(
        transformer_block_count=case.cache.shape[1] // layer_elements,
        attn_head_count=case.attention_head_count_kv,
        attn_head_dim=case.key_length,
        block_seq_stride=case.block_size,
        cache_dtype=case.cache.dtype,
    )


def append(case: Any) -> None:
    """Each token is written as the next one of a sequence of its own."""
    case = case.to_torch()
    live = case.slots >= 0
    slots = case.slots[live].long()
    cache_of(case).write_timestep(
        CacheAllocation([case.cache]),
        cache_partitions=[case.key[live, None], case.value[live, None]],
        transformer_block_index=case.layer,
        seq_positions=slots % case.block_size,
        page_ids=slots[:, None] // case.block_size,
    )


def page_ids(case: Any) -> torch.Tensor:
    """As the server gives them: as wide as the longest sequence, and padded with page 0."""
    first_tokens = torch.arange(0, int(case.seq_lens.max()), case.block_size)
    table = case.block_table[:, : len(first_tokens)]
    return table.where(first_tokens < case.seq_lens[:, None], 0).long()


def attend(attention_kernel: str, case: Any) -> Any:
    case = case.to_torch()
    query_lens = case.query_lens.tolist()
    if case.alibi_slopes is not None or min(query_lens) == 0 or case.seq_lens.min() == 0:
        raise NotImplementedError("it has no ALiBi or empty sequences")
    attention = PagedGQAttention(
        transformer_block_index=case.layer,
        attn_dtype=case.query.dtype,
        activation_dtype=case.query.dtype,
        use_rope=False,
        attention_chunk_size=None,
        kv_cache=cache_of(case),
    )
    output = attention.paged_attention(
        q=torch.nn.utils.rnn.pad_sequence(case.query.split(query_lens), batch_first=True),
        k=None,
        v=None,
        cache_state=CacheAllocation([case.cache]),
        seq_lens=case.seq_lens.long(),
        seq_block_ids=page_ids(case),
        start_positions=(case.seq_lens - case.query_lens).long(),
        attention_kernel=attention_kernel,
        head_count_attn=case.attention_head_count,
        cache_quantizer=None,
        fake_quant=False,
        softcap=case.soft_cap,
        scale=case.scale,
        sliding_window=case.window,
        sink=case.sinks,
    )
    return torch.cat([output[row, :, :n].transpose(0, 1) for row, n in enumerate(query_lens)])


# The exporter's --attention-kernel. Only `decomposed` takes a window, a soft cap or sinks.
attend_torch: Callable[[Any], Any] = partial(attend, "torch")
attend_decomposed: Callable[[Any], Any] = partial(attend, "decomposed")
