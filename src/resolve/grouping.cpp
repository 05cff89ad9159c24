#include "resolve/grouping.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "readers/input.h"

namespace kvcontract {
namespace {

using Alternatives = std::vector<Role>;  // files of one role, of which a deployment has one
using FolderSet = std::set<std::string>;

// Empty for a document that shares a deployment with any others.
std::string exclusive_role(const Role& role) {
  if (role.file_kind != nullptr) return role.file_kind->name;
  return role.dialect != nullptr ? role.dialect->name + ' ' + role.document->format : "";
}

std::string stem_of(const Role& role) { return std::filesystem::path(role.document->path).stem(); }

// Weights that describe no model by themselves, and so need a config.
bool is_weights(const Role& role) {
  return role.document->format == "safetensors" && role.why_skipped.empty();
}

// Where the models lie, and which of them have weights there.
struct ModelFolders {
  explicit ModelFolders(const std::vector<Role>& roles) {
    for (const Role& role : roles) {
      if (role.dialect != nullptr) all.insert(role.folder);
    }
    lacking_weights = all;
    for (const Role& role : roles) {
      if (is_weights(role) || (role.dialect != nullptr && !role.document->weights.empty()))
        lacking_weights.erase(role.folder);
    }
  }

  bool is_loose(const Role& role) const { return is_weights(role) && !all.contains(role.folder); }

  FolderSet all;
  FolderSet lacking_weights;
};

// A folder of weights may go with a config that has none beside it. Where each model has its own,
// it is more likely an export that has lost its config, and must not pass by its neighbour's.
void leave_out_orphans(const ModelFolders& folders, FileGroup& files) {
  if (folders.all.empty() || !folders.lacking_weights.empty()) return;
  std::erase_if(files.roles, [&](const Role& role) {
    if (!folders.is_loose(role) || role.document->named) return false;
    files.left_out.push_back({Unchecked::Kind::blocking, role.document->path,
                              "there is no config beside these weights; to compare them with "
                              "another folder's, name this file"});
    return true;
  });
}

// Removes from `files` each role that several of them have. The largest group is first.
std::vector<Alternatives> take_alternatives(FileGroup& files) {
  ByName<Alternatives> by_role;
  for (const Role& role : files.roles) by_role[exclusive_role(role)].push_back(role);
  by_role.erase("");

  std::vector<Alternatives> alternatives;
  std::set<const Document*> taken;
  for (auto& [name, group] : by_role) {
    const auto found = std::stable_partition(group.begin(), group.end(),
                                             [](const Role& role) { return role.document->named; });
    if (found != group.begin()) {
      for (auto role = found; role != group.end(); ++role) {
        // Naming one file of a folder chooses it. Another folder was given to be checked too.
        const bool is_choice = role->folder == group[0].folder || role->dialect == nullptr;
        files.left_out.push_back({is_choice ? Unchecked::Kind::skipped : Unchecked::Kind::blocking,
                                  role->document->path,
                                  group[0].document->path + " was named in its place"});
        taken.insert(role->document);
      }
      group.erase(found, group.end());
      if (group[0].dialect != nullptr) continue;  // models that are named together are compared
    }
    if (group.size() == 1) continue;
    for (const Role& role : group) taken.insert(role.document);
    alternatives.push_back(group);
  }
  std::erase_if(files.roles, [&](const Role& role) { return taken.contains(role.document); });
  std::ranges::stable_sort(alternatives, std::greater(), &Alternatives::size);
  return alternatives;
}

InputError unpaired(const Role& role, const Alternatives& others) {
  return {{.file = role.document->path},
          fmt::format("it could go with {} or {}; name the files of one deployment",
                      others[0].document->path, others[1].document->path)};
}

// The only one that lies in the same folder, or else the only one with the same stem.
const Role& partner_of(const Role& lead, const Alternatives& group) {
  if (std::ranges::count(group, lead.folder, &Role::folder) == 1)
    return *std::ranges::find(group, lead.folder, &Role::folder);
  if (std::ranges::count(group, stem_of(lead), stem_of) == 1)
    return *std::ranges::find(group, stem_of(lead), stem_of);
  throw unpaired(lead, group);
}

// For each of the first group, itself and a partner from each other group. A file left
// over would go unchecked.
std::vector<std::vector<Role>> pair_up(const std::vector<Alternatives>& alternatives) {
  std::vector<std::vector<Role>> pairings;
  for (const Role& lead : alternatives[0]) pairings.push_back({lead});
  for (auto group = alternatives.begin() + 1; group != alternatives.end(); ++group) {
    std::set<const Document*> paired;
    for (std::vector<Role>& pairing : pairings) {
      pairing.push_back(partner_of(pairing[0], *group));
      paired.insert(pairing.back().document);
    }
    for (const Role& role : *group) {
      if (!paired.contains(role.document)) throw unpaired(role, alternatives[0]);
    }
  }
  return pairings;
}

FolderSet folders_of_models(const std::vector<std::vector<Role>>& groups) {
  FolderSet folders;
  for (const std::vector<Role>& group : groups) {
    for (const Role& role : group) {
      if (role.dialect != nullptr) folders.insert(role.folder);
    }
  }
  return folders;
}

}  // namespace

std::vector<FileGroup> split_into_deployments(const std::vector<Role>& roles,
                                              const std::vector<Unchecked>& unread) {
  const ModelFolders folders(roles);
  FileGroup shared{.roles = roles, .left_out = unread};
  leave_out_orphans(folders, shared);
  const std::vector<Alternatives> alternatives = take_alternatives(shared);
  if (alternatives.empty()) return {shared};

  const FolderSet model_folders = folders_of_models(alternatives);
  const auto has_no_weights = [&](const FolderSet& some) {
    return std::ranges::any_of(
        some, [&](const std::string& folder) { return folders.lacking_weights.contains(folder); });
  };
  const bool any_wants_weights = has_no_weights(model_folders);
  std::vector<std::string> unread_folders;
  unread_folders.reserve(unread.size());
  for (const Unchecked& item : unread) unread_folders.push_back(folder_identity(item.subject));

  std::vector<FileGroup> groups;
  for (const std::vector<Role>& pairing : pair_up(alternatives)) {
    // What was found beside another of the models, such as weights or a tokenizer, is that model's.
    const FolderSet own_folders = folders_of_models({pairing});
    const auto is_anothers = [&](const std::string& folder) {
      return model_folders.contains(folder) && !own_folders.contains(folder);
    };
    const bool takes_loose_weights = !any_wants_weights || has_no_weights(own_folders);

    FileGroup& files = groups.emplace_back(FileGroup{.name = pairing[0].document->path});
    for (const Role& role : shared.roles) {
      if (is_anothers(role.folder) && (is_weights(role) || !role.document->named)) continue;
      if (takes_loose_weights || !folders.is_loose(role)) files.roles.push_back(role);
    }
    files.roles.insert(files.roles.end(), pairing.begin(), pairing.end());
    for (std::size_t index = 0; index < shared.left_out.size(); ++index) {
      if (index >= unread.size() || !is_anothers(unread_folders[index]))
        files.left_out.push_back(shared.left_out[index]);
    }
  }
  return groups;
}

std::vector<Folder> idle_folders(const std::vector<Role>& roles, const Evidence& evidence) {
  FolderSet busy;
  for (const Role& role : roles) {
    if (role.dialect != nullptr || role.file_kind != nullptr || !role.why_skipped.empty() ||
        !role.document->weights.empty())
      busy.insert(role.folder);
  }
  for (const Unchecked& item : evidence.unread) {
    if (item.kind != Unchecked::Kind::skipped) busy.insert(folder_identity(item.subject));
  }
  std::vector<Folder> idle = evidence.folders;
  std::erase_if(idle, [&](const Folder& folder) { return busy.contains(folder.identity); });
  return idle;
}

}  // namespace kvcontract
