#include "properties/oracle/oracle.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "properties/cases/choices.h"
#include "properties/oracle/rounding.h"

namespace kvcontract {
namespace {

constexpr double no_logit = -std::numeric_limits<double>::infinity();

WeightedSum sum_for(const Case& test, const Inputs& inputs, const DenseSequence& sequence,
                    const float* query, std::int64_t position, std::int64_t query_head) {
  const std::int64_t kv_head = query_head * test.kv_heads / test.query_heads;
  const double slope = test.alibi ? inputs.alibi_slopes[query_head] : 0;
  const auto cap = static_cast<double>(test.soft_cap);
  const double scale = test.scale();
  WeightedSum sum{.sink = test.sinks ? inputs.sinks[query_head] : no_logit};

  double largest_magnitude = 0;
  sum.terms.reserve(position + 1 - oldest_seen(test, position));
  for (std::int64_t token = oldest_seen(test, position); token <= position; ++token) {
    const float* key = sequence.keys.row(token, kv_head);
    double dot = 0;
    double magnitude = 0;
    for (std::int64_t channel = 0; channel < test.key_length; ++channel) {
      const double product = double{query[channel]} * key[channel];
      dot += product;
      magnitude += std::abs(product);
    }
    const double factor = scale * sequence.keys.scale(token, kv_head);
    const double logit = cap > 0 ? cap * std::tanh(factor * dot / cap) : factor * dot;
    largest_magnitude = std::max(largest_magnitude, factor * magnitude);
    sum.terms.push_back({logit - slope * static_cast<double>(position - token),
                         sequence.values().row(token, kv_head),
                         sequence.values().scale(token, kv_head)});
  }
  const double other_terms =
      cap + slope * static_cast<double>(position + 1) + (test.sinks ? std::abs(sum.sink) : 0);
  sum.logit_error = logit_error(test, largest_magnitude, other_terms);
  return sum;
}

// The output of a query that the oracle skips must still be an average of the values.
void add_unsampled(const Case& test, double largest_value, Expected& expected) {
  const auto add = [](std::vector<double>& to, std::int64_t count, double value) {
    to.insert(to.end(), count, value);
  };
  add(expected.exact.output, test.query_heads * test.value_length, 0);
  add(expected.bound.output, test.query_heads * test.value_length, 2 * largest_value);
  add(expected.exact.log_sum_exp, test.query_heads, 0);
  add(expected.bound.log_sum_exp, test.query_heads, std::numeric_limits<double>::max());
}

double largest_of(const DenseRows& rows) {
  double largest = 0;
  for (std::size_t index = 0; index < rows.stored.size(); ++index) {
    largest =
        std::max<double>(largest, std::abs(rows.stored[index] * rows.scales[index / rows.length]));
  }
  return largest;
}

}  // namespace

void add_expected(const Case& test, const WeightedSum& sum, Expected& expected) {
  double largest = sum.sink;
  for (const auto& term : sum.terms) largest = std::max(largest, term.logit);
  double total = largest == no_logit ? 0 : std::exp(sum.sink - largest);
  for (const auto& term : sum.terms) total += std::exp(term.logit - largest);
  const double log_sum_exp = largest + std::log(total);

  const double roundoff = roundoff_of(test);
  const double underflow = underflow_of(test);
  const double relative = relative_error(test, std::ssize(sum.terms));
  const double spread = 2 * sum.logit_error;
  const double growth = std::exp(std::min(spread, 1.0));
  const double moved_share = -std::expm1(-spread);

  const std::size_t first = expected.exact.output.size();
  expected.exact.output.resize(first + test.value_length, 0);
  expected.bound.output.resize(first + test.value_length, 0);
  double* exact = &expected.exact.output[first];
  double* bound = &expected.bound.output[first];
  for (const auto& term : sum.terms) {
    const double probability = std::exp(term.logit - log_sum_exp);
    // probability * expm1(spread), in a form that cannot overflow.
    const double grown = spread <= 1 ? probability * growth
                                     : std::exp(std::min(term.logit - log_sum_exp + spread, 0.0));
    const double moved = grown * moved_share;
    const double error = moved + (probability + moved) * relative + underflow;
    for (std::int64_t channel = 0; channel < test.value_length; ++channel) {
      const double value = term.scale * term.values[channel];
      exact[channel] += probability * value;
      bound[channel] += error * std::abs(value);
    }
  }
  for (std::int64_t channel = 0; channel < test.value_length; ++channel) {
    bound[channel] += roundoff * (std::abs(exact[channel]) + bound[channel]) + 2 * underflow;
  }
  expected.exact.log_sum_exp.push_back(log_sum_exp);
  expected.bound.log_sum_exp.push_back(log_sum_exp == no_logit
                                           ? 0
                                           : sum.logit_error + relative +
                                                 4 * f32_roundoff * std::abs(log_sum_exp));
}

Expected dense_attention(const Case& test, const Inputs& inputs) {
  Expected expected;
  SeededChoices random(test.seed, 7);
  for (std::size_t index = 0; index < test.sequences.size(); ++index) {
    const auto [seq_len, query_len] = test.sequences[index];
    const DenseSequence& sequence = inputs.sequences[index];
    const bool sampled = query_len > most_exact_queries;
    const double largest_value = sampled ? largest_of(sequence.values()) : 0;
    for (std::int64_t query = 0; query < query_len; ++query) {
      if (sampled && query > 0 && query < query_len - 1 &&
          random.between(1, query_len) > most_exact_queries) {
        add_unsampled(test, largest_value, expected);
        continue;
      }
      for (std::int64_t query_head = 0; query_head < test.query_heads; ++query_head) {
        const std::int64_t row = (sequence.first_query + query) * test.query_heads + query_head;
        add_expected(test,
                     sum_for(test, inputs, sequence, &inputs.queries[row * test.key_length],
                             seq_len - query_len + query, query_head),
                     expected);
      }
    }
  }
  return expected;
}

}  // namespace kvcontract
