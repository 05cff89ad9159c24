#include "checks/roles.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/text.h"

namespace kvcontract {
namespace {

const FileKind* kind_in(const Runtime& runtime, const Role& role,
                        const Value& beside = Value::unknown()) {
  return recognise_file(runtime.contract(runtime.newest_release()), *role.document, role.keys,
                        beside);
}

// First the files that can be told alone, and then those that one of them vouches for.
void assign_file_kinds(const Runtime& runtime, std::vector<Role>& roles) {
  std::vector<Value> vouchers;
  for (Role& role : roles) {
    if (role.dialect == nullptr) role.file_kind = kind_in(runtime, role);
    if (role.file_kind != nullptr)
      vouchers.emplace_back(Value::Map{{role.file_kind->name, role.keys}});
  }
  if (vouchers.empty()) vouchers.emplace_back(Value::Map{});
  for (Role& role : roles) {
    for (const Value& beside : vouchers) {
      if (role.dialect == nullptr && role.file_kind == nullptr)
        role.file_kind = kind_in(runtime, role, beside);
    }
  }
}

const Runtime* runtime_of_files(Library& library, const std::vector<Role>& roles) {
  const Runtime* found = nullptr;
  const Document* first_file = nullptr;
  for (const Role& role : roles) {
    if (role.dialect != nullptr) continue;
    for (const Runtime* runtime : library.runtimes_that_may_read(*role.document)) {
      if (runtime == found || kind_in(*runtime, role) == nullptr) continue;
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

// Empty for a document that shares a deployment with any others.
std::string exclusive_role(const Role& role) {
  if (role.file_kind != nullptr) return role.file_kind->name;
  return role.dialect != nullptr ? role.dialect->name + ' ' + role.document->format : "";
}

std::string stem_of(const Role& role) { return std::filesystem::path(role.document->path).stem(); }

std::filesystem::path folder_of(const Role& role) {
  return std::filesystem::path(role.document->path).parent_path();
}

bool is_weights(const Role& role) { return role.document->format == "safetensors"; }

// A folder of weights may go with a config that has none beside it. Where each config has its own,
// it is more likely an export that has lost its config, and must not pass by its neighbour's.
void leave_out_orphans(Cast& cast) {
  std::set<std::filesystem::path> with_model;
  std::set<std::filesystem::path> with_weights;
  for (const Role& role : cast.roles) {
    if (role.dialect != nullptr) with_model.insert(folder_of(role));
    if (is_weights(role)) with_weights.insert(folder_of(role));
  }
  if (with_model.empty() || !std::ranges::includes(with_weights, with_model)) return;
  std::erase_if(cast.roles, [&](const Role& role) {
    if (!is_weights(role) || role.document->named || with_model.contains(folder_of(role)))
      return false;
    cast.left_out.push_back({Unchecked::Kind::blocking, role.document->path,
                             "there is no config beside these weights; to compare them with "
                             "another folder's, name this file"});
    return true;
  });
}

// What was found beside another of the models, such as weights or a tokenizer, is that model's.
void drop_others_files(const Role& model, const std::vector<Role>& models, Cast& cast) {
  for (const Role& other : models) cast.others_folders.insert(folder_of(other));
  cast.others_folders.erase(folder_of(model));
  std::erase_if(cast.roles, [&](const Role& role) {
    return (is_weights(role) || !role.document->named) &&
           cast.others_folders.contains(folder_of(role));
  });
}

// Null unless just one lies in the same folder, or else has the same stem.
const Role* partner_of(const Role& first, const std::vector<Role>& group) {
  if (std::ranges::count(group, folder_of(first), folder_of) == 1)
    return &*std::ranges::find(group, folder_of(first), folder_of);
  if (std::ranges::count(group, stem_of(first), stem_of) == 1)
    return &*std::ranges::find(group, stem_of(first), stem_of);
  return nullptr;
}

// Takes out of `cast` the files that compete for a role.
std::vector<std::vector<Role>> take_rivals(Cast& cast) {
  ByName<std::vector<Role>> by_role;
  for (const Role& role : cast.roles) by_role[exclusive_role(role)].push_back(role);
  by_role.erase("");

  std::vector<std::vector<Role>> rivals;
  for (auto& [name, group] : by_role) {
    const auto take_out = [&](const Role& role) {
      std::erase_if(cast.roles, [&](const Role& other) { return other.document == role.document; });
    };
    const auto found = std::stable_partition(group.begin(), group.end(),
                                             [](const Role& role) { return role.document->named; });
    if (found != group.begin()) {
      for (auto role = found; role != group.end(); ++role) {
        // Naming one file of a folder chooses it. Another folder was given to be checked too.
        const bool is_choice = folder_of(*role) == folder_of(group[0]) || role->dialect == nullptr;
        cast.left_out.push_back({is_choice ? Unchecked::Kind::skipped : Unchecked::Kind::open,
                                 role->document->path,
                                 group[0].document->path + " was named in its place"});
        take_out(*role);
      }
      group.erase(found, group.end());
      if (group[0].dialect != nullptr) continue;  // models that are named together are compared
    }
    if (group.size() == 1) continue;
    std::for_each(group.begin(), group.end(), take_out);
    rivals.push_back(group);
  }
  return rivals;
}

}  // namespace

Roles assign_roles(Library& library, const Request& request, const Evidence& evidence) {
  Roles roles;
  for (const Document& document : evidence.documents) {
    Role& role =
        roles.all.emplace_back(Role{&document, keys_of(document), dialect_of(library, document)});
    if (role.dialect != nullptr) role.why_skipped = why_no_model(*role.dialect, document);
    if (!role.why_skipped.empty()) role.dialect = nullptr;
  }
  if (request.runtime.empty()) {
    roles.runtime = runtime_of_files(library, roles.all);
  } else {
    const Origin flag{.flag = "--runtime " + request.runtime};
    const std::size_t at = request.runtime.find('@');
    const std::string name = request.runtime.substr(0, at);
    if (at != std::string::npos) roles.asked_release = request.runtime.substr(at + 1);
    if (request.runtime.ends_with('@')) throw InputError(flag, "a release must follow the @");
    if (name == "all") throw InputError(flag, "`all` is only for `check` and `report` on paths");
    roles.runtime = library.runtime(name);
    if (roles.runtime == nullptr) {
      const std::string hint = did_you_mean(name, library.runtime_names());
      throw InputError(flag,
                       fmt::format("there is no runtime `{}`{}", name,
                                   hint.empty() ? "; `kvcontract contracts` lists them" : hint));
    }
  }
  if (roles.runtime != nullptr) assign_file_kinds(*roles.runtime, roles.all);
  return roles;
}

std::vector<Cast> split_into_deployments(const std::vector<Role>& roles) {
  Cast shared{.roles = roles};
  leave_out_orphans(shared);
  const std::vector<std::vector<Role>> rivals = take_rivals(shared);
  if (rivals.empty()) return {shared};

  std::vector<Cast> casts;
  for (const Role& first : rivals[0]) {
    Cast& cast = casts.emplace_back(shared);
    cast.name = first.document->path;
    if (first.dialect != nullptr) drop_others_files(first, rivals[0], cast);
    cast.roles.push_back(first);
    for (std::size_t index = 1; index < rivals.size(); ++index) {
      const std::vector<Role>& group = rivals[index];
      const Role* partner = partner_of(first, group);
      if (partner == nullptr || group.size() != rivals[0].size()) {
        throw InputError({.file = cast.name},
                         fmt::format("it could go with {} or {}; name the files of one deployment",
                                     group[0].document->path, group[1].document->path));
      }
      cast.roles.push_back(*partner);
    }
  }
  return casts;
}

}  // namespace kvcontract
