#include "properties/oracle.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kvcontract {
namespace {

constexpr double no_logit = -std::numeric_limits<double>::infinity();

// The relative error of rounding to the query's element, and the absolute error where it
// underflows.
double roundoff_of(const Case& test) {
  if (test.query_element == Element::f32) return f32_roundoff;
  return test.query_element == Element::f16 ? 0x1p-11 : 0x1p-8;
}
double underflow_of(const Case& test) {
  return test.query_element == Element::f16 ? 0x1p-25 : 0x1p-100;
}

// A kernel may round a scaled 8-bit element to the query's type before it multiplies.
double dequantisation_error(const Case& test) {
  return is_quantised(test.cache_element) ? roundoff_of(test) + f32_roundoff : 0;
}

WeightedSum sum_for(const Case& test, const Inputs& inputs, const DenseSequence& sequence,
                    const float* query, std::int64_t position, std::int64_t query_head) {
  const std::int64_t kv_head = query_head * test.kv_heads / test.query_heads;
  const double slope = test.alibi ? inputs.alibi_slopes[query_head] : 0;
  const auto cap = static_cast<double>(test.soft_cap);
  const double scale = test.scale();
  WeightedSum sum{.sink = test.sinks ? inputs.sinks[query_head] : no_logit};

  double largest_magnitude = 0;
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
  sum.logit_error =
      (static_cast<double>(test.key_length + 8) * f32_roundoff + dequantisation_error(test)) *
          largest_magnitude +
      8 * f32_roundoff * other_terms;
  return sum;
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
  const double summation = static_cast<double>(2 * sum.terms.size() + 16) * f32_roundoff;
  const double relative_error = roundoff + summation + dequantisation_error(test);
  const double spread = 2 * sum.logit_error;

  const std::size_t first = expected.exact.output.size();
  expected.exact.output.resize(first + test.value_length, 0);
  expected.bound.output.resize(first + test.value_length, 0);
  double* exact = &expected.exact.output[first];
  double* bound = &expected.bound.output[first];
  for (const auto& term : sum.terms) {
    const double probability = std::exp(term.logit - log_sum_exp);
    // probability * expm1(spread), in a form that cannot overflow.
    const double moved =
        std::exp(std::min(term.logit - log_sum_exp + spread, 0.0)) * -std::expm1(-spread);
    const double error = moved + (probability + moved) * relative_error + underflow;
    for (std::int64_t channel = 0; channel < test.value_length; ++channel) {
      const double value = term.scale * term.values[channel];
      exact[channel] += probability * value;
      bound[channel] += error * std::abs(value);
    }
  }
  for (std::int64_t channel = 0; channel < test.value_length; ++channel) {
    bound[channel] += roundoff * (std::abs(exact[channel]) + bound[channel]) + underflow;
  }
  expected.exact.log_sum_exp.push_back(log_sum_exp);
  expected.bound.log_sum_exp.push_back(log_sum_exp == no_logit
                                           ? 0
                                           : sum.logit_error + roundoff + summation +
                                                 4 * f32_roundoff * std::abs(log_sum_exp));
}

Expected dense_attention(const Case& test, const Inputs& inputs) {
  Expected expected;
  const float* query = inputs.queries.data();
  for (std::size_t index = 0; index < test.sequences.size(); ++index) {
    const auto [seq_len, query_len] = test.sequences[index];
    for (std::int64_t position = seq_len - query_len; position < seq_len; ++position) {
      for (std::int64_t query_head = 0; query_head < test.query_heads; ++query_head) {
        add_expected(test,
                     sum_for(test, inputs, inputs.sequences[index], query, position, query_head),
                     expected);
        query += test.key_length;
      }
    }
  }
  return expected;
}

}  // namespace kvcontract
