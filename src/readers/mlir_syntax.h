// Just enough of MLIR's syntax to pick types and lists out of a line. Results are views into it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.h"

namespace kvcontract::mlir {

struct TensorType {
  Shape shape;
  std::string dtype;
  std::string_view text;
};

// The first ranked `tensor<4x?xi64>` or `!torch.vtensor<[4,?],si64>` in `text`.
std::optional<TensorType> find_tensor_type(std::string_view text);

// What follows the first `marker`. Empty if there is none.
std::string_view after(std::string_view text, std::string_view marker);

// The name that starts `text`, such as `%arg0` or `prefill_bs4$async`.
std::string_view leading_name(std::string_view text);

struct List {
  std::vector<std::string_view> items;
  std::string_view rest;  // after the closing bracket
};

// Splits the list whose opening bracket was just before `text`. Empty if it is not closed.
std::optional<List> split_list(std::string_view text);

// Opened braces less closed ones, outside strings and comments.
std::int64_t brace_balance(std::string_view line);

}  // namespace kvcontract::mlir
