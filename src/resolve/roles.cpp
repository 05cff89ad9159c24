#include "resolve/roles.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/text.h"
#include "readers/input.h"
#include "resolve/runtime_inputs.h"

namespace kvcontract {
namespace {

const Contract& newest_of(const Runtime& runtime) {
  return runtime.contract(runtime.newest_release());
}

bool is_mostly_flags(const Library& library, const Runtime& runtime, const Role& role) {
  return is_mostly_flags(FlagSyntax(library, newest_of(runtime), ""), role.keys);
}

// A trainer's YAML may have a key or two of a server's, which does not make it the server's.
const FileKind* kind_in(const Library& library, const Runtime& runtime, Role& role,
                        const Value& beside = Value::unknown()) {
  const FileKind* kind = recognise_file(newest_of(runtime), *role.document, role.keys, beside);
  if (kind == nullptr || !kind->holds_flags || is_mostly_flags(library, runtime, role)) return kind;
  role.why_unsure = fmt::format(
      "a few of its keys are settings of {}, but most are not; if it is the server's, name it "
      "with --{}",
      runtime.name(), kind->flag.empty() ? "runtime" : kind->flag);
  return nullptr;
}

// A file that a flag names has that flag's role, whatever its keys are. A path that leads nowhere
// here may be a container's name for a file that was given.
void assign_flagged_files(const Library& library, const Request& request, Roles& roles) {
  const Contract& newest = newest_of(*roles.chosen.runtime);
  for (const FileKind& kind : newest.files) {
    const auto may_be_named = [&](const Role& role) {
      return role.dialect == nullptr && role.document->format == kind.format;
    };
    if (kind.flag.empty() || std::ranges::none_of(roles.all, may_be_named)) continue;
    const Value named =
        flags_of(library, newest, roles.chosen.release, request, {}).values[kind.flag];
    if (!named.has_content()) continue;
    const std::filesystem::path path = path_named_by(named, request);
    std::error_code absent;
    const bool exists = std::filesystem::exists(path, absent);
    for (Role& role : roles.all) {
      const std::filesystem::path found = role.document->path;
      if (may_be_named(role) &&
          (exists ? std::filesystem::equivalent(found, path, absent)
                  : found.filename() == std::filesystem::path(named.plain()).filename())) {
        role.file_kind = &kind;
        role.is_flagged = true;
      }
    }
  }
}

// First the files that can be recognised alone, and then those that another of them names.
void assign_file_kinds(const Library& library, const Runtime& runtime, std::vector<Role>& roles) {
  std::vector<Value> recognised;
  for (Role& role : roles) {
    if (role.dialect == nullptr && role.file_kind == nullptr)
      role.file_kind = kind_in(library, runtime, role);
    if (role.file_kind != nullptr)
      recognised.emplace_back(Value::Map{{role.file_kind->name, role.keys}});
  }
  if (recognised.empty()) recognised.emplace_back(Value::Map{});
  for (Role& role : roles) {
    for (const Value& beside : recognised) {
      if (role.dialect == nullptr && role.file_kind == nullptr)
        role.file_kind = kind_in(library, runtime, role, beside);
    }
    if (role.file_kind == nullptr && role.why_unsure.empty() && role.document->format == "yaml" &&
        is_mostly_flags(library, runtime, role))
      role.why_unsure = "it has keys like this runtime's, but was not recognised as its settings";
  }
}

// Of the files that are graphs, or of those that are not.
const Runtime* runtime_of_files(const Library& library, std::vector<Role>& roles, bool graphs) {
  const Runtime* found = nullptr;
  const Document* first_file = nullptr;
  for (Role& role : roles) {
    if (role.dialect != nullptr || role.document->signatures.empty() == graphs) continue;
    // One that lies beside a model is a launch of its own.
    if (role.document->format == "modelfile" && !role.document->named) continue;
    for (const Runtime* runtime : library.runtimes_that_may_read(*role.document)) {
      if (runtime == found || kind_in(library, *runtime, role) == nullptr) continue;
      if (found != nullptr) {
        throw InputError(
            {.file = role.document->path},
            fmt::format("this is a file of {}, and {} is one of {}; choose with --runtime",
                        runtime->name(), first_file->path, found->name()));
      }
      found = runtime;
      first_file = role.document;
    }
  }
  return found;
}

// Low-rank updates, mostly without the weights that they update. Some models ship with both.
bool is_adapter(const Document& document) {
  if (document.format != "safetensors") return false;
  std::vector<std::string> updated_modules;
  std::vector<std::string_view> own_weights;
  for (const Weight& weight : document.weights) {
    if (const std::size_t mark = weight.name.find(".lora_"); mark != std::string::npos) {
      updated_modules.push_back(weight.name.substr(0, mark + 1));
    } else if (weight.name.ends_with("weight")) {
      own_weights.push_back(weight.name);
    }
  }
  if (updated_modules.empty()) return false;
  std::ranges::sort(own_weights);
  const auto is_present = [&](const std::string& module) {
    const auto next = std::ranges::lower_bound(own_weights, std::string_view(module));
    return next != own_weights.end() && next->starts_with(module);
  };
  return 2 * std::ranges::count_if(updated_modules, is_present) < std::ssize(updated_modules);
}

}  // namespace

RuntimeChoice choose_runtime(const Library& library, const std::string& text) {
  if (text.empty()) return {};
  const Origin flag{.flag = "--runtime " + text};
  const std::size_t at = text.find('@');
  const std::string name = text.substr(0, at);
  if (text.ends_with('@')) throw InputError(flag, "a release must follow the @");
  if (name == "all") throw InputError(flag, "`all` is only for `check` and `report` on paths");
  if (const Runtime* runtime = library.runtime(name))
    return {runtime, at == std::string::npos ? "" : text.substr(at + 1)};
  const std::string hint = did_you_mean(name, library.runtime_names());
  throw InputError(flag, fmt::format("there is no runtime `{}`{}", name,
                                     hint.empty() ? "; `kvcontract contracts` lists them" : hint));
}

Roles assign_roles(const Library& library, const Request& request, const Evidence& evidence,
                   const RuntimeChoice& choice) {
  Roles roles{choice};
  for (const Document& document : evidence.documents) {
    Role& role = roles.all.emplace_back(Role{&document, folder_identity(document.path),
                                             keys_of(document), dialect_of(library, document)});
    if (is_adapter(document)) role.why_skipped = "an adapter";
    if (role.dialect != nullptr) role.why_skipped = why_no_model(*role.dialect, document);
    if (!role.why_skipped.empty()) role.dialect = nullptr;
  }
  // Several runtimes can serve one graph, so a runtime's own config has the first say.
  for (const bool graphs : {false, true}) {
    if (roles.chosen.runtime == nullptr)
      roles.chosen.runtime = runtime_of_files(library, roles.all, graphs);
  }
  if (roles.chosen.runtime == nullptr) return roles;
  assign_flagged_files(library, request, roles);
  assign_file_kinds(library, *roles.chosen.runtime, roles.all);
  return roles;
}

}  // namespace kvcontract
