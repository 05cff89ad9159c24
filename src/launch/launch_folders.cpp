#include "launch/launch_folders.h"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "core/lists.h"
#include "core/text.h"
#include "launch/commands.h"
#include "readers/formats.h"

namespace kvcontract {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t telling_bytes = 8192;

std::vector<fs::directory_entry> entries_of(const fs::path& folder, std::error_code& error) {
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    entries.push_back(*entry);
  std::sort(entries.begin(), entries.end());
  return entries;
}

bool is_models_file(const fs::directory_entry& entry) {
  constexpr std::string_view extensions[] = {".gguf", ".irpa", ".mlir",
                                             ".onnx", ".pt2",  ".safetensors"};
  constexpr std::string_view keys[] = {"\"model_type\"", "\"architectures\"", "\"n_layers\""};
  const fs::path& path = entry.path();
  if (path.filename() != "config.json" && path.filename() != "params.json")
    return contains(extensions, path.extension().native());
  const std::string head = head_of(path);
  return head.size() == telling_bytes || std::ranges::any_of(keys, [&](std::string_view key) {
           return head.find(key) != head.npos;
         });
}

void add_files(const fs::path& folder, bool is_top, std::vector<std::string>& paths) {
  std::error_code error;
  const std::vector<fs::directory_entry> entries = entries_of(folder, error);
  if (error && !is_top && error != std::errc::permission_denied)
    throw InputError({.file = folder}, "cannot be listed: " + error.message());
  const bool is_model = std::ranges::any_of(entries, is_models_file);
  const auto is_environment = [](const fs::directory_entry& entry) {
    return entry.path().filename() == "pyvenv.cfg" || entry.path().filename() == "conda-meta";
  };
  if (!is_top && std::ranges::any_of(entries, is_environment)) return;
  for (const fs::directory_entry& entry : entries) {
    const fs::path name = entry.path().filename();
    const fs::path path = folder == "." ? name : entry.path();
    if (name.native().starts_with('.') || name == "node_modules") continue;
    if (entry.is_directory(error) && !entry.is_symlink(error)) add_files(path, false, paths);
    if (entry.is_regular_file(error) &&
        !(is_model && launch_kind(name, "") == LaunchKind::markdown))
      paths.push_back(path);
  }
}

}  // namespace

std::string head_of(const std::string& path) {
  try {
    return Input::open(path).read_up_to(0, telling_bytes);
  } catch (const InputError&) {
    return {};
  }
}

std::vector<std::string> files_under(const std::string& folder) {
  std::vector<std::string> paths;
  add_files(folder, true, paths);
  return paths;
}

bool holds_model(const std::string& path) {
  std::error_code no_folder;
  return std::ranges::any_of(entries_of(path, no_folder), is_models_file);
}

std::optional<LaunchKind> kind_of_file(const std::string& path, bool is_named) {
  std::error_code absent;
  if (is_named && !fs::is_regular_file(path, absent)) return std::nullopt;
  if (const auto kind = launch_kind(path, "")) return kind;
  if (fs::path(path).extension() == ".json") {
    const std::string head = head_of(path);
    const bool is_manifest =
        head.find("\"apiVersion\"") != head.npos && head.find("\"containers\"") != head.npos;
    return is_manifest ? std::optional(LaunchKind::yaml) : std::nullopt;
  }
  if (has_known_extension(path)) return std::nullopt;
  const std::string head = head_of(path);
  return is_named ? kind_of_text(head) : launch_kind(path, head);
}

std::optional<LaunchKind> kind_of_text(std::string_view text) {
  const auto has = [&](const char* pattern) {
    return RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), pattern);
  };
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (const auto kind = launch_kind("", text)) return kind;
  if (has(R"((?m)^\[Service\])")) return LaunchKind::systemd;
  if (has(R"((?m)^(apiVersion|kind|services):|\A\s*\{\s*"(apiVersion|kind)\b)"))
    return LaunchKind::yaml;
  if (has(R"((?m)^FROM )") && has(R"((?m)^(CMD|ENTRYPOINT) )")) return LaunchKind::dockerfile;
  return std::nullopt;
}

}  // namespace kvcontract
