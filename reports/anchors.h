// Where a CI system pins an entry.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "reports/entries.h"
#include "reports/formats.h"

namespace kvcontract {

// A file on this machine. A CI system can show no other, and GitHub refuses `hf://` in SARIF.
bool is_local(const Origin& origin);

// The entry's first local place. With none, as for a flag's fault, a whole file of the
// deployment; empty if that has none either.
std::optional<Origin> anchor_of(const Entry& entry, const Report& report);

// Relative to the source root if it lies there, and otherwise absolute.
std::filesystem::path source_path(const std::string& file, const RenderOptions& options);

// One past the span's last column.
std::int64_t end_column(const TextSpan& span);

// The headline, after the deployment's name if it has one: a list of entries has no sections.
std::string named_message(const Entry& entry, const Report& report);

}  // namespace kvcontract
