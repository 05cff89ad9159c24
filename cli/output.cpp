#include "cli/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "core/text.h"
#include "reports/json_report.h"
#include "reports/text_report.h"

namespace kvcontract {
namespace {

struct Format {
  std::string_view name;
  std::string_view extension;
  std::string (*render)(const std::vector<Report>&, const TextOptions&);
};

constexpr Format all_formats[] = {
    {"text", ".txt", text_report},
    {"json", ".json", [](const auto& reports, const auto&) { return json_report(reports); }},
};

const Format& format_of_file(const std::string& path) {
  std::vector<std::string> extensions;
  for (const Format& format : all_formats) {
    if (path.ends_with(format.extension)) return format;
    extensions.emplace_back(format.extension);
  }
  throw InputError({.flag = "--output " + path},
                   "the name must end in " + listed(extensions, "or", 16));
}

}  // namespace

void replace_file(const std::string& path, const std::string& text) {
  const std::string draft = fmt::format("{}.{}.part", path, ::getpid());
  std::ofstream file(draft, std::ios::binary);
  file << text;
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (!error) std::filesystem::rename(draft, path, error);
  if (!error) return;
  const std::string cause = error.message();
  std::filesystem::remove(draft, error);
  throw InputError({.file = path}, "cannot be written: " + cause);
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const Format& format : all_formats) names.emplace_back(format.name);
  return names;
}

void require_output_format(const std::string& path) { format_of_file(path); }

void write_reports(const std::vector<Report>& reports, bool with_needs, const Arguments& arguments,
                   const Console& console) {
  for (const Format& format : all_formats) {
    if (format.name == arguments.format)
      console.out << format.render(reports, {console.colour, with_needs});
  }
  for (const std::string& path : arguments.output_paths) {
    replace_file(path, format_of_file(path).render(reports, {false, with_needs}));
  }
}

}  // namespace kvcontract
