#include "launch/reading.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <filesystem>

#include "core/text.h"
#include "core/utf8.h"
#include "launch/limits.h"
#include "readers/utf16.h"

namespace kvcontract {

LaunchContext::LaunchContext(const Library& library, const Request& asked)
    : request(asked), servers(library, asked.runtime) {
  for (const std::string& assignment : asked.variables) {
    const std::size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw InputError({.flag = "--env"}, "this must look like NAME=VALUE");
    given[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
}

PlacedText LaunchContext::load(const std::string& path) {
  Input input = Input::open(path);
  if (input.size() <= limits::launch_file_bytes && is_utf16(input.read_up_to(0, 2)))
    input = utf16_to_utf8(input);
  return keep(path, input.read_up_to(0, limits::launch_file_bytes + 1));
}

PlacedText LaunchContext::keep(std::string path, std::string bytes) {
  if (bytes.size() > limits::launch_file_bytes) {
    throw InputError({.file = path}, fmt::format("a launch file of more than {} is not read",
                                                 binary_size(limits::launch_file_bytes)));
  }
  bytes.erase(0, bytes.size() - without_byte_order_mark(bytes).size());
  TextSource& source = sources.emplace_back(TextSource{std::move(path), std::move(bytes), {0}});
  for (std::uint32_t offset = 0; offset < source.bytes.size(); ++offset) {
    if (source.bytes[offset] == '\n') source.line_starts.push_back(offset + 1);
  }
  return PlacedText(source);
}

void LaunchReading::spend(std::size_t bytes) {
  constexpr std::size_t least_step_bytes = 16;
  work_ += least_step_bytes + bytes;
  if (work_ > limits::launch_work)
    throw InputError({.file = path}, "its loops and variables expand to more than we follow");
}

bool LaunchReading::is_cheap() const { return work_ < limits::launch_work / 4; }

void LaunchReading::enter(const PlacedText& at) {
  if (++depth_ <= limits::calls) return;
  const Origin place = at.place();
  throw InputError(place.file.empty() ? Origin{.file = path} : place,
                   fmt::format("calls are nested more than {} deep here", limits::calls));
}

PlacedText LaunchReading::gap(Gap made) {
  spend(sizeof(TextSource) / 8);
  return PlacedText(gaps_.emplace_back(TextSource{.bytes = "X", .gap = std::move(made)}));
}

PlacedText LaunchReading::gap(const std::string& name, const PlacedText& at,
                              const std::string& reason) {
  if (const auto given = context.given.find(name); given != context.given.end())
    return given->second;
  return gap({{name, fmt::format("`{}` {}", name, reason), at.place()}});
}

PlacedText LaunchReading::unset_variable(const std::string& name, const PlacedText& at) {
  if (const auto given = context.given.find(name); given != context.given.end())
    return given->second;
  const bool is_argument = parse_integer(name) || name == "@";
  const std::string reason =
      is_argument
          ? fmt::format("`${}` is from the script's arguments; give them with --env @=WORDS", name)
          : fmt::format("no file sets `{0}`; give it with --env {0}=VALUE", name);
  return gap({{is_argument ? '$' + name : name, reason, at.place()}, true, name == "@"});
}

std::optional<std::string> LaunchReading::folder_above_with(const std::string& name) const {
  namespace fs = std::filesystem;
  std::error_code absent;
  for (fs::path folder = fs::path(path).parent_path(); context.opens_files;
       folder = folder.parent_path()) {
    if (fs::is_regular_file(folder / name, absent)) return folder;
    if (folder == folder.parent_path() || fs::exists(folder / ".git", absent)) break;
  }
  return std::nullopt;
}

// Empty if there is none.
std::string LaunchReading::local_file(const PlacedText& name, const Host& host) const {
  namespace fs = std::filesystem;
  std::error_code absent;
  std::string local = host.site.local_path(name.spelling(), context.request.mounts);
  if (fs::is_regular_file(local, absent)) return local;

  // In `$ROOT/conf/a.env`, a folder that cannot be known is most likely one above this file.
  if (name.gap_at(0) != nullptr && name[1] == '/' && name.sub(1).gap() == nullptr &&
      !host.site.is_container) {
    const std::optional<std::string> folder = folder_above_with(name.str().substr(2));
    return folder ? fs::path(*folder) / name.str().substr(2) : "";
  }
  // An image holds the project's scripts at paths that only its build knows.
  const std::string base = fs::path(name.str()).filename();
  const bool may_hold_it =
      host.site.is_container && (host.is_built_here || context.servers.may_serve(host.image));
  return may_hold_it && context.scripts.count(base) == 1 ? context.scripts.find(base)->second : "";
}

PlacedWords LaunchReading::files_matching(const PlacedText& pattern, const Host& host) {
  const std::size_t start = pattern.str().rfind('/', pattern.str().find('*')) + 1;
  const std::string folder = host.site.local_path(
      start == 0 ? "." : pattern.sub(0, start).spelling(), context.request.mounts);
  if (!context.opens_files || folder.empty()) return {};
  std::set<std::string> names;
  std::error_code absent;
  for (std::filesystem::directory_iterator entry(folder, absent), end; entry != end;
       entry.increment(absent)) {
    spend(limits::name_bytes / 16);
    const std::string name = entry->path().filename();
    if (fnmatch(pattern.str().c_str() + start, name.c_str(), FNM_PERIOD) == 0) names.insert(name);
  }
  PlacedWords paths;
  for (const std::string& name : names) paths.push_back(pattern.sub(0, start) + name);
  return paths;
}

std::optional<PlacedText> LaunchReading::file(const PlacedText& name, const Host& host) {
  if (const auto own = host.files.find(host.site.full_path(name.spelling()));
      own != host.files.end()) {
    spend(own->second->size());
    return *own->second;
  }
  const std::string local = context.opens_files ? local_file(name, host) : "";
  if (local.empty()) return std::nullopt;
  try {
    if (!loaded_.contains(local)) loaded_.emplace(local, context.load(local));
  } catch (const InputError&) {
    return std::nullopt;  // the caller says what it lacks
  }
  spend(loaded_[local].size());
  return loaded_[local];
}

std::optional<PlacedText> LaunchReading::called_file(const PlacedText& name, const Host& host) {
  std::optional<PlacedText> text = file(name, host);
  const std::string own = host.site.full_path(name.spelling());
  if (text) called_files.insert(host.files.contains(own) ? own : path_identity(text->place().file));
  return text;
}

Host LaunchReading::own_host() const {
  const std::string& usual = context.request.site.folder;
  const std::string own = std::filesystem::path(path).parent_path();
  return {.site = {.folder = path.empty() ? usual : own, .other_folder = usual}};
}

void LaunchReading::add(Launch launch) {
  if (launches.size() == limits::launches) {
    throw InputError({.file = path},
                     fmt::format("it starts more than {} servers", limits::launches));
  }
  launch.file = path;
  launches.push_back(std::move(launch));
}

void LaunchReading::decline(const Unchecked& reason) {
  add({.place = reason.origin.value_or(Origin{.file = path}), .unchecked = {reason}});
}

void LaunchReading::need(const PlacedText& text) {
  for (std::size_t at = 0; at < text.size() && open_condition.empty(); ++at) {
    const Gap* found = text.gap_at(at);
    if (found != nullptr && !outcomes.contains(found->condition)) open_condition = found->condition;
  }
}

}  // namespace kvcontract
