#include "properties/cases/inputs.h"

#include <algorithm>
#include <cmath>

#include "kernels/block_float.h"
#include "properties/cases/choices.h"
#include "properties/oracle/rounding.h"

namespace kvcontract {
namespace {

class InputMaker {
 public:
  explicit InputMaker(const Case& test) : test_(test), random_(test.seed, 1) {}

  Inputs make() {
    if (has_chosen_scales(test_.cache_element) && !test_.token_scales) {
      inputs_.key_scale = 0.011F;
      inputs_.value_scale = test_.latent ? inputs_.key_scale : 0.017F;
    }
    if (test_.operation == Operation::sequence) return inputs_;  // its steps bring their own
    std::int64_t first_query = 0;
    for (std::size_t index = 0; index < test_.sequences.size(); ++index) {
      add_sequence(index, first_query);
      if (is_attention(test_.operation)) add_queries(test_.sequences[index]);
      first_query += test_.sequences[index].query_len;
    }
    for (std::int64_t query_head = 0; query_head < test_.query_heads; ++query_head) {
      // No two alike, and gentle enough that distant tokens still count for some heads.
      const std::int64_t divisor = (query_head / 8 + 1) * (query_head % 2 == 0 ? 1 : 37);
      const auto slope = static_cast<float>(query_head % 8 + 1) / 256 / static_cast<float>(divisor);
      if (test_.alibi) inputs_.alibi_slopes.push_back(16 * slope);
      if (test_.sinks) inputs_.sinks.push_back(1 + 3 * random_.signed_unit());
    }
    return std::move(inputs_);
  }

 private:
  // All keys of the extreme pattern point in this direction, so its logits share a sign.
  static float lean(std::int64_t channel) { return channel % 3 == 0 ? -1 : 1; }

  static float plain(std::int64_t, float noise) { return noise; }
  static float leaning(std::int64_t channel, float noise) { return lean(channel) + noise / 16; }

  DenseRows random_rows(std::int64_t tokens, std::int64_t length, float tensor_scale,
                        float (*shaped)(std::int64_t channel, float noise)) {
    DenseRows rows{test_.kv_heads, length};
    rows.stored.reserve(tokens * test_.kv_heads * length);
    std::vector<float> channels(length);
    for (std::int64_t row = 0; row < tokens * test_.kv_heads; ++row) {
      const float scale = test_.token_scales ? (2 + random_.signed_unit()) / 128 : tensor_scale;
      for (std::int64_t channel = 0; channel < length; ++channel) {
        channels[channel] = stepped(test_, channel, shaped(channel, random_.signed_unit()));
      }
      rows.add_row(test_.cache_element, channels, scale);
    }
    return rows;
  }

  // A token on or beside an edge of what the query at `position` sees, of a page or of a
  // tile, or anywhere.
  std::int64_t telling_token(const Sequence& sequence, std::int64_t position) {
    const std::int64_t oldest = oldest_seen(test_, position);
    const std::int64_t any = random_.between(oldest, position);
    const std::int64_t tile = std::int64_t{1} << random_.between(3, 13);
    const std::int64_t edge =
        random_.one_of({position, oldest, any - any % test_.block_size, any - any % tile, any});
    return std::clamp<std::int64_t>(edge + random_.one_of({0, 0, -1, 1}), 0, sequence.seq_len - 1);
  }

  void set_to_one(DenseRows& values, std::int64_t token, std::int64_t kv_head,
                  std::int64_t channel) const {
    values.stored[(token * values.kv_heads + kv_head) * values.length + channel] =
        round_to(test_.cache_element, 1 / values.scale(token, kv_head));
  }

  // Losing or doubling the one token of a channel then changes it wholly, however long the context.
  void make_one_hot(DenseRows& values, const Sequence& sequence) {
    std::fill(values.stored.begin(), values.stored.end(), 0.0F);
    for (std::int64_t kv_head = 0; sequence.seq_len > 0 && kv_head < test_.kv_heads; ++kv_head) {
      for (std::int64_t channel = 0; channel < test_.value_length; ++channel) {
        const std::int64_t newest = sequence.seq_len - 1;
        const std::int64_t position =
            newest - random_.between(0, std::max<std::int64_t>(sequence.query_len - 1, 0));
        // Both ends are always counted, if channels are left for the other edges.
        const std::int64_t ends[] = {position, oldest_seen(test_, position)};
        const bool counts_an_end = channel < 2 && test_.value_length >= 4;
        set_to_one(values, counts_an_end ? ends[channel] : telling_token(sequence, position),
                   kv_head, channel);
      }
    }
  }

  // Each channel counts as many tokens as it can while one more or fewer still passes the bound.
  // If that does not cover all tokens, each KV head covers a different range.
  void make_comb(DenseRows& values, const Sequence& sequence) {
    std::fill(values.stored.begin(), values.stored.end(), 0.0F);
    const auto teeth = static_cast<std::int64_t>(0.25 / relative_error(test_, sequence.seq_len));
    const std::int64_t stretch =
        std::min(std::max<std::int64_t>(teeth, 1) * test_.value_length, sequence.seq_len);
    for (std::int64_t kv_head = 0; stretch > 0 && kv_head < test_.kv_heads; ++kv_head) {
      const std::int64_t first =
          std::clamp<std::int64_t>(telling_token(sequence, sequence.seq_len - 1) - stretch / 2, 0,
                                   sequence.seq_len - stretch);
      for (std::int64_t token = first; token < first + stretch; ++token) {
        set_to_one(values, token, kv_head, (token + kv_head) % test_.value_length);
      }
    }
  }

  static void share(const DenseRows& from, DenseRows& to, std::int64_t tokens) {
    std::copy_n(from.stored.begin(), tokens * from.kv_heads * from.length, to.stored.begin());
    std::copy_n(from.scales.begin(), tokens * from.kv_heads, to.scales.begin());
  }

  void add_sequence(std::size_t index, std::int64_t first_query) {
    const Sequence& sequence = test_.sequences[index];
    DenseSequence& dense = inputs_.sequences.emplace_back();
    dense.first_query = first_query;
    const bool level = test_.pattern == Pattern::level;
    dense.keys =
        random_rows(sequence.seq_len, test_.key_length, inputs_.key_scale,
                    test_.pattern == Pattern::extreme || (level && test_.latent) ? leaning : plain);
    if (!test_.latent) {
      dense.own_values = random_rows(sequence.seq_len, test_.value_length, inputs_.value_scale,
                                     level ? leaning : plain);
    }
    DenseRows& values = test_.latent ? dense.keys : dense.own_values;
    if (is_attention(test_.operation)) {
      if (test_.pattern == Pattern::one_hot) make_one_hot(values, sequence);
      if (test_.pattern == Pattern::comb) make_comb(values, sequence);
    }
    share(inputs_.sequences[0].keys, dense.keys, test_.shared_tokens(index));
    share(inputs_.sequences[0].own_values, dense.own_values, test_.shared_tokens(index));
  }

  void add_queries(const Sequence& sequence) {
    for (std::int64_t position = sequence.seq_len - sequence.query_len; position < sequence.seq_len;
         ++position) {
      for (std::int64_t query_head = 0; query_head < test_.query_heads; ++query_head) {
        add_query(sequence, position, query_head / (test_.query_heads / test_.kv_heads));
      }
    }
  }

  void add_query(const Sequence& sequence, std::int64_t position, std::int64_t kv_head) {
    const auto add = [&](auto channel_value) {
      constexpr float below_f16_overflow = 30000;
      for (std::int64_t channel = 0; channel < test_.key_length; ++channel) {
        const float value =
            std::clamp<float>(channel_value(channel), -below_f16_overflow, below_f16_overflow);
        inputs_.queries.push_back(round_to(test_.query_element, value));
      }
    };
    // The query element that gives a logit of 1 against a key of ones.
    const float unit = 1 / (test_.scale() * static_cast<float>(test_.key_length));
    if (test_.pattern == Pattern::one_hot || test_.pattern == Pattern::comb) {
      add([](std::int64_t) { return 0.0F; });
    } else if (test_.pattern == Pattern::extreme) {
      // Below the -10000 or -50000 that some kernels mask with. Unscaled, it would overflow f16.
      const std::int64_t lowest =
          test_.precision == Precision::f16 ? -300 : random_.one_of({-20000, -60000});
      const auto logit =
          static_cast<float>(random_.one_of({40, -40, 120, -120, 300, -300, lowest}));
      add([&](std::int64_t channel) { return logit * unit * lean(channel); });
    } else if (test_.pattern == Pattern::planted && position >= 0) {
      const DenseRows& keys = inputs_.sequences.back().keys;
      const std::int64_t token = telling_token(sequence, position);
      const float gain = 36 * unit * keys.scale(token, kv_head);  // for a logit near 12
      add([&](std::int64_t channel) { return gain * keys.row(token, kv_head)[channel]; });
    } else {
      const float size = test_.pattern == Pattern::level ? 0.5F : 4;
      add([&](std::int64_t) { return size * random_.signed_unit(); });
    }
  }

  const Case& test_;
  SeededChoices random_;
  Inputs inputs_;
};

}  // namespace

void DenseRows::add_row(Element element, std::span<const float> channels, float scale) {
  scales.push_back(scale);
  if (element != Element::bfloat8_b) {
    for (const float value : channels) stored.push_back(round_to(element, value / scale));
    return;
  }
  const BlockFloats packed = to_block_floats(channels);
  for (std::size_t channel = 0; channel < channels.size(); ++channel)
    stored.push_back(packed[channel]);
}

float stepped(const Case& test, std::int64_t channel, float value) {
  if (test.cache_element != Element::bfloat8_b) return value;
  return std::ldexp(value, -static_cast<int>(channel / block_float_channels % 3));
}

Inputs make_inputs(const Case& test) { return InputMaker(test).make(); }

void store_row(const Case& test, const std::vector<float>& row, float tensor_scale,
               DenseRows& rows) {
  float largest = 0;
  for (const float value : row) largest = std::max(largest, std::abs(value));
  float scale = tensor_scale;
  if (test.token_scales) scale = largest == 0 ? 1 : largest / largest_of(test.cache_element);
  rows.add_row(test.cache_element, row, scale);
}

std::int64_t oldest_seen(const Case& test, std::int64_t position) {
  return test.window == 0 ? 0 : std::max<std::int64_t>(position + 1 - test.window, 0);
}

}  // namespace kvcontract
