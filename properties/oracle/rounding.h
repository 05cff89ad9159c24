// What rounding may do in a sound kernel. docs/fuzzing.md derives each term.
#pragma once

#include <cstdint>

#include "properties/cases/case.h"

namespace kvcontract {

inline constexpr double f32_roundoff = 0x1p-24;

// The relative error of one rounding of a probability or an output, and the absolute error where
// it underflows.
double roundoff_of(const Case& test);
double underflow_of(const Case& test);

// Of one token's share of an output, in a sum over `tokens` tokens in any order.
double relative_error(const Case& test, std::int64_t tokens);

// Of a logit. `products` is scale * sum(|query * key|), and `other_terms` the size of what else
// goes into it: the cap, the bias and the sink.
double logit_error(const Case& test, double products, double other_terms);

}  // namespace kvcontract
