// Attention in float64 over dense arrays, and how far from it a sound kernel can be. It shares no
// addressing code with any kernel. docs/fuzzing.md derives the bound.
#pragma once

#include <vector>

#include "properties/cases/case.h"
#include "properties/cases/inputs.h"

namespace kvcontract {

// For every query of a case.
struct Results {
  std::vector<double> output;       // [queries, query_heads, value_length]
  std::vector<double> log_sum_exp;  // [queries, query_heads]
};

struct Expected {
  Results exact;
  Results bound;  // on the error of each
};

// A longer prefill is worked out for its first and last query and about this many others.
inline constexpr std::int64_t most_exact_queries = 256;

Expected dense_attention(const Case& test, const Inputs& inputs);

// One query head's softmax over `logits`, applied to `values`. Each logit may be off by
// `logit_error`. The sink is minus infinity if there is none.
struct WeightedSum {
  struct Term {
    double logit;
    const float* values;  // [value_length]
    double scale;
  };
  std::vector<Term> terms;
  double sink;
  double logit_error;
};

// Appends the sum's channels and its log-sum-exp to `expected`.
void add_expected(const Case& test, const WeightedSum& sum, Expected& expected);

}  // namespace kvcontract
