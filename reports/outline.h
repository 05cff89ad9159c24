// What a person is told about a run, and in what order. A program is told more: every entry.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/entries.h"

namespace kvcontract {

// The closing lines, for one deployment or for all.
struct Summary {
  std::vector<Remark> asides;      // what was compared, and what was not
  std::optional<Verdict> verdict;  // an explanation has none
  std::string detail;              // follows the verdict: "1 error"
};

struct Section {
  const Report* report = nullptr;
  std::vector<Entry> entries;  // open questions are among the asides
  Summary summary;
};

// Among many deployments, only those with something to mend have a section, and `total` sums up
// the rest.
struct Outline {
  bool is_matrix = false;
  std::vector<Section> sections;
  Summary total;  // empty for one deployment
};

// Borrows from `reports`.
Outline outline_of(const std::vector<Report>& reports, bool with_needs);
void put_failures_first(Outline& outline);
Summary summary_of(const Report& report, bool with_needs);

// "shortfin 3.5"
std::string runtime_text(const Report& report);
// The first thing that is wrong with a deployment, or else how much is in doubt.
std::string gist_of(const Report& report);

}  // namespace kvcontract
