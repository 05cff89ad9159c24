#include "properties/inputs.h"

#include <algorithm>
#include <cmath>

#include "properties/choices.h"

namespace kvcontract {
namespace {

class InputMaker {
 public:
  explicit InputMaker(const Case& test) : test_(test), random_(test.seed, 1) {}

  Inputs make() {
    if (is_quantised(test_.cache_element) && !test_.token_scales) {
      inputs_.key_scale = 0.011F;
      inputs_.value_scale = test_.latent ? inputs_.key_scale : 0.017F;
    }
    std::int64_t first_query = 0;
    for (std::size_t index = 0; index < test_.sequences.size(); ++index) {
      add_sequence(index, first_query);
      if (is_attention(test_.operation)) add_queries(test_.sequences[index]);
      first_query += test_.sequences[index].query_len;
    }
    for (std::int64_t query_head = 0; query_head < test_.query_heads; ++query_head) {
      // No two alike, and gentle enough that distant tokens still count for some heads.
      const auto slope = static_cast<float>(query_head % 8 + 1) / 256 /
                         static_cast<float>((query_head / 8 + 1) * (query_head % 2 == 0 ? 1 : 37));
      if (test_.alibi) inputs_.alibi_slopes.push_back(16 * slope);
      if (test_.sinks) inputs_.sinks.push_back(1 + 3 * random_.signed_unit());
    }
    return std::move(inputs_);
  }

 private:
  // Every key of the extreme pattern leans this way, so that its logits share a sign.
  static float lean(std::int64_t channel) { return channel % 3 == 0 ? -1 : 1; }

  float storable(float value, float scale) const {
    return round_to(test_.cache_element, value / scale);
  }

  DenseRows random_rows(std::int64_t tokens, std::int64_t length, float tensor_scale,
                        bool leaning) {
    DenseRows rows{test_.kv_heads, length};
    rows.stored.reserve(tokens * test_.kv_heads * length);
    for (std::int64_t row = 0; row < tokens * test_.kv_heads; ++row) {
      const float scale = test_.token_scales ? (2 + random_.signed_unit()) / 128 : tensor_scale;
      rows.scales.push_back(scale);
      for (std::int64_t channel = 0; channel < length; ++channel) {
        const float noise = random_.signed_unit();
        rows.stored.push_back(storable(leaning ? lean(channel) + noise / 16 : noise, scale));
      }
    }
    return rows;
  }

  // A token on or beside an edge of what the query at `position` sees, or of a page, or anywhere.
  std::int64_t telling_token(const Sequence& sequence, std::int64_t position) {
    const std::int64_t oldest = oldest_seen(test_, position);
    const std::int64_t any = random_.between(oldest, position);
    const std::int64_t edge = random_.one_of({position, oldest, any - any % test_.block_size, any});
    return std::clamp<std::int64_t>(edge + random_.one_of({0, 0, -1, 1}), 0, sequence.seq_len - 1);
  }

  // Losing or doubling the one token of a channel then changes it wholly, however long the context.
  void make_one_hot(DenseRows& values, const Sequence& sequence) {
    std::fill(values.stored.begin(), values.stored.end(), 0.0F);
    for (std::int64_t kv_head = 0; sequence.seq_len > 0 && kv_head < test_.kv_heads; ++kv_head) {
      for (std::int64_t channel = 0; channel < test_.value_length; ++channel) {
        const std::int64_t newest = sequence.seq_len - 1;
        const std::int64_t position =
            newest - random_.between(0, std::max<std::int64_t>(sequence.query_len - 1, 0));
        const std::int64_t token = telling_token(sequence, position);
        values.stored[(token * values.kv_heads + kv_head) * values.length + channel] =
            storable(1, values.scale(token, kv_head));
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
    dense.keys = random_rows(sequence.seq_len, test_.key_length, inputs_.key_scale,
                             test_.pattern == Pattern::extreme);
    if (!test_.latent) {
      dense.own_values =
          random_rows(sequence.seq_len, test_.value_length, inputs_.value_scale, false);
    }
    if (test_.pattern == Pattern::one_hot && is_attention(test_.operation)) {
      make_one_hot(test_.latent ? dense.keys : dense.own_values, sequence);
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
    // What gives a logit of 1 against a key of ones.
    const float unit = 1 / (test_.scale() * static_cast<float>(test_.key_length));
    if (test_.pattern == Pattern::one_hot) {
      add([](std::int64_t) { return 0.0F; });
    } else if (test_.pattern == Pattern::extreme) {
      const auto logit =
          static_cast<float>(random_.one_of({40, -40, 120, -120, 300, -300, -20000}));
      add([&](std::int64_t channel) { return logit * unit * lean(channel); });
    } else if (test_.pattern == Pattern::planted && position >= 0) {
      const DenseRows& keys = inputs_.sequences.back().keys;
      const std::int64_t token = telling_token(sequence, position);
      const float gain = 36 * unit * keys.scale(token, kv_head);  // for a logit near 12
      add([&](std::int64_t channel) { return gain * keys.row(token, kv_head)[channel]; });
    } else {
      add([&](std::int64_t) { return 4 * random_.signed_unit(); });
    }
  }

  const Case& test_;
  SeededChoices random_;
  Inputs inputs_;
};

}  // namespace

Inputs make_inputs(const Case& test) { return InputMaker(test).make(); }

std::int64_t oldest_seen(const Case& test, std::int64_t position) {
  return test.window == 0 ? 0 : std::max<std::int64_t>(position + 1 - test.window, 0);
}

}  // namespace kvcontract
