#include "resolve/runtime_inputs.h"

#include <filesystem>

#include "readers/input.h"

namespace kvcontract {

RuntimeFlags flags_of(const Library& library, const Contract& runtime,
                      const std::optional<std::string>& release, const Request& request,
                      const std::vector<Role>& roles) {
  std::vector<Value> files;
  for (const Role& role : roles) {
    if (role.file_kind != nullptr && role.file_kind->holds_flags) files.push_back(role.keys);
  }
  if (files.empty() && request.runtime_flags.empty()) return {};
  return read_runtime_flags(FlagSyntax(library, runtime, release), request.runtime_flags, files);
}

std::string path_named_by(const Value& value, const Request& request) {
  return std::filesystem::path(request.folder) / value.plain();
}

std::vector<std::string> paths_named_by_flags(const Library& library, const Request& request,
                                              const Roles& roles) {
  if (roles.chosen.runtime == nullptr || request.runtime_flags.empty()) return {};
  const Contract& newest = roles.chosen.runtime->contract(roles.chosen.runtime->newest_release());
  const RuntimeFlags flags = flags_of(library, newest, roles.chosen.release, request, {});
  Value::List named{flags.model};
  for (const FileKind& kind : newest.files) named.push_back(flags.values[kind.flag]);
  std::vector<std::string> paths;
  for (const Value& value : named) {
    std::error_code absent;
    if (value.has_content() && !value.plain().empty() &&
        std::filesystem::exists(path_named_by(value, request), absent))
      paths.push_back(path_named_by(value, request));
  }
  return paths;
}

}  // namespace kvcontract
