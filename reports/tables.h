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
};

// The model, the runtime's tensors and the memory that they take.
std::vector<TextTable> needs_tables(const Report& report);

// One row for each runtime.
TextTable matrix_table(const std::vector<Report>& reports);

}  // namespace kvcontract
