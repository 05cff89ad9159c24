#include "properties/mistakes/mistakes.h"

namespace kvcontract {

std::span<const KernelMistake> known_mistakes() {
  using enum Mistake;
  static constexpr KernelMistake all[] = {
      {offset_32_bit, "offsets kept in 32 bits", Feature::huge_pool},
      {zero_times_unused, "unused value slots multiplied by zero instead of skipped"},
      {padding_to_page_zero, "padding tokens written to page 0", {}, Operation::append},
      {padding_wraps, "slot -1 written as the pool's last slot", {}, Operation::append},
      {kv_heads_tiled, "KV heads tiled instead of repeated"},
      {divided_by_kv_heads, "the query head divided by the KV heads instead of the group size"},
      {uneven_groups_accepted, "no check that the KV heads divide the query heads",
       Feature::invalid},
      {full_page_empty, "a full last page counted as empty"},
      {spare_page_attended, "the page after a full last page attended"},
      {short_table_accepted, "no check that the block table is wide enough", Feature::invalid},
      {tail_lanes_counted, "the unused lanes of a tile counted in the softmax"},
      {page_id_as_slot, "page ids not multiplied by the page size"},
      {window_too_long, "a window one token too long", Feature::window},
      {window_ignored, "the window ignored", Feature::window},
      {masked_tile, "-inf minus -inf in a tile that is wholly masked", Feature::window},
      {dense_page_stride, "pages assumed to be adjacent", Feature::any_layout},
      {query_strides_for_output, "the output written with the query's strides", Feature::strided},
      {padded_channels, "channels read up to the next power of two"},
      {empty_sequence_divides, "0 / 0 for an empty sequence", Feature::empty_sequences},
      {value_scale_dropped, "the values' scale dropped"},
      {scale_hard_coded, "the softmax scale fixed at 1 / sqrt(key_length)"},
      {soft_cap_dropped, "the soft cap dropped", Feature::softcap},
      {merged_in_base_two, "log-sum-exps merged in the wrong base", {}, Operation::merge},
      {sink_in_every_split, "the sink counted once in every split", Feature::sinks},

      {page_of_query_heads, "pages sized by the query heads instead of the KV heads"},
      {last_token_dropped, "the last token dropped"},
      {first_token_dropped, "the first token dropped"},
      {partial_page_dropped, "a partly filled last page dropped"},
      {whole_page_attended, "the last page attended to its end"},
      {block_table_ignored, "a sequence's pages assumed to be consecutive"},
      {first_table_row, "the first sequence's pages used for every sequence"},
      {first_seq_len, "the first sequence's length used for every sequence"},
      {keys_ignored, "the keys ignored"},
      {keys_for_values, "the keys read in place of the values"},
      {window_too_short, "a window one token too short", Feature::window},
      {not_causal, "no causal mask", {}, Operation::prefill},
      {causal_from_start, "a causal mask that ignores the cached prefix", {}, Operation::prefill},
      {scale_dropped, "the softmax scale dropped"},
      {key_scale_dropped, "the keys' scale dropped"},
      {alibi_dropped, "the ALiBi bias dropped", Feature::alibi},
      {sink_dropped, "the sink dropped", Feature::sinks},
      {maximum_not_subtracted, "a softmax that does not subtract its maximum"},
      {maximum_from_zero, "a running maximum that starts at 0"},
      {rescale_forgotten, "the running output not rescaled when the maximum grows"},
      {log_sum_exp_in_base_two, "a log-sum-exp in base 2", Feature::log_sum_exp},
      {accumulator_rounded, "the output accumulated in the query's dtype"},
      {long_split_loses_token, "one token lost after every 4096"},
      {length_16_bit, "a length kept in a signed 16-bit integer"},
  };
  static_assert(std::size(all) == static_cast<std::size_t>(length_16_bit));
  return all;
}

}  // namespace kvcontract
