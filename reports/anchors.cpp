#include "reports/anchors.h"

#include <algorithm>

#include "core/utf8.h"

namespace kvcontract {
namespace {

std::optional<Origin> file_of(const Value& value) {
  if (value.origin() == nullptr || !is_local(*value.origin())) return std::nullopt;
  return Origin{.file = value.origin()->file};
}

}  // namespace

bool is_local(const Origin& origin) { return !origin.file.empty() && !is_hub_path(origin.file); }

std::optional<Origin> anchor_of(const Entry& entry, const Report& report) {
  for (const Label& label : entry.finding.labels) {
    if (is_local(label.origin)) return label.origin;
  }
  if (!report.listed_at.file.empty()) return report.listed_at;
  if (report.fuzz && entry.finding.failing_case.is_known()) {
    const std::string& kernel = report.fuzz->kernel;  // a user's is FILE:SYMBOL
    if (const std::size_t colon = kernel.rfind(':'); colon != std::string::npos)
      return Origin{.file = kernel.substr(0, colon)};
  }
  for (const auto& [name, setting] : report.settings) {
    if (auto file = file_of(setting)) return file;
  }
  if (!report.model) return std::nullopt;
  for (const auto& [name, by_layer] : report.model->hparams) {
    if (auto file = by_layer.empty() ? std::nullopt : file_of(by_layer[0])) return file;
  }
  return std::nullopt;
}

std::filesystem::path source_path(const std::string& file, const RenderOptions& options) {
  const auto absolute = (std::filesystem::path(options.working_folder) / file).lexically_normal();
  const auto relative = absolute.lexically_relative(options.source_root);
  return relative.empty() || *relative.begin() == ".." ? absolute : relative;
}

std::int64_t end_column(const TextSpan& span) {
  const std::string_view line = *span.line_text;
  return span.column() +
         code_point_count(line.substr(std::min(span.first_byte, line.size()), span.byte_count));
}

std::string named_message(const Entry& entry, const Report& report) {
  return printable((report.name.empty() ? "" : report.name + ": ") + entry.finding.message);
}

}  // namespace kvcontract
