// The tables that `report` shows.
#pragma once

#include <string>
#include <vector>

#include "core/report.h"

namespace kvcontract {

struct TextTable {
  std::string title;
  std::string subtitle;  // follows the title directly
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows;  // the last column is an aside
  std::string footnote;

  std::vector<std::size_t> filled_columns() const;
};

// The model, the runtime's tensors and the memory that they take.
std::vector<TextTable> needs_tables(const Report& report);

// Layers of one kind that store the same, in the order of the first of each.
std::vector<std::vector<std::int64_t>> alike_layers(const Model& model);
// "8 KV heads * (128 + 128) = 2048 values", and then its other stores
std::string storage_text(const Layer& layer);

// One row for each runtime.
TextTable matrix_table(const std::vector<Report>& reports);

}  // namespace kvcontract
