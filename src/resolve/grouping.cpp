#include "resolve/grouping.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "readers/input.h"

namespace kvcontract {
namespace {

using Rivals = std::vector<Role>;  // files that compete for one role
using FolderSet = std::set<std::string>;

// Empty for a document that shares a deployment with any others.
std::string exclusive_role(const Role& role) {
  if (role.file_kind != nullptr) return role.file_kind->name;
  return role.dialect != nullptr ? role.dialect->name + ' ' + role.document->format : "";
}

std::string stem_of(const Role& role) { return std::filesystem::path(role.document->path).stem(); }

// And nothing else: they need a config.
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
void leave_out_orphans(const ModelFolders& folders, Cast& cast) {
  if (folders.all.empty() || !folders.lacking_weights.empty()) return;
  std::erase_if(cast.roles, [&](const Role& role) {
    if (!folders.is_loose(role) || role.document->named) return false;
    cast.left_out.push_back({Unchecked::Kind::blocking, role.document->path,
                             "there is no config beside these weights; to compare them with "
                             "another folder's, name this file"});
    return true;
  });
}

// Takes them out of `cast`. The largest group is first.
std::vector<Rivals> take_rivals(Cast& cast) {
  ByName<Rivals> by_role;
  for (const Role& role : cast.roles) by_role[exclusive_role(role)].push_back(role);
  by_role.erase("");

  std::vector<Rivals> rivals;
  std::set<const Document*> taken;
  for (auto& [name, group] : by_role) {
    const auto found = std::stable_partition(group.begin(), group.end(),
                                             [](const Role& role) { return role.document->named; });
    if (found != group.begin()) {
      for (auto role = found; role != group.end(); ++role) {
        // Naming one file of a folder chooses it. Another folder was given to be checked too.
        const bool is_choice = role->folder == group[0].folder || role->dialect == nullptr;
        cast.left_out.push_back({is_choice ? Unchecked::Kind::skipped : Unchecked::Kind::blocking,
                                 role->document->path,
                                 group[0].document->path + " was named in its place"});
        taken.insert(role->document);
      }
      group.erase(found, group.end());
      if (group[0].dialect != nullptr) continue;  // models that are named together are compared
    }
    if (group.size() == 1) continue;
    for (const Role& role : group) taken.insert(role.document);
    rivals.push_back(group);
  }
  std::erase_if(cast.roles, [&](const Role& role) { return taken.contains(role.document); });
  std::ranges::stable_sort(rivals, std::greater(), &Rivals::size);
  return rivals;
}

InputError unpaired(const Role& role, const Rivals& others) {
  return {{.file = role.document->path},
          fmt::format("it could go with {} or {}; name the files of one deployment",
                      others[0].document->path, others[1].document->path)};
}

// The only one that lies in the same folder, or else the only one with the same stem.
const Role& partner_of(const Role& lead, const Rivals& group) {
  if (std::ranges::count(group, lead.folder, &Role::folder) == 1)
    return *std::ranges::find(group, lead.folder, &Role::folder);
  if (std::ranges::count(group, stem_of(lead), stem_of) == 1)
    return *std::ranges::find(group, stem_of(lead), stem_of);
  throw unpaired(lead, group);
}

// For each of the first group, itself and a partner from each other group. A file left
// over would go unchecked.
std::vector<std::vector<Role>> pair_up(const std::vector<Rivals>& rivals) {
  std::vector<std::vector<Role>> teams;
  for (const Role& lead : rivals[0]) teams.push_back({lead});
  for (auto group = rivals.begin() + 1; group != rivals.end(); ++group) {
    std::set<const Document*> paired;
    for (std::vector<Role>& team : teams) {
      team.push_back(partner_of(team[0], *group));
      paired.insert(team.back().document);
    }
    for (const Role& role : *group) {
      if (!paired.contains(role.document)) throw unpaired(role, rivals[0]);
    }
  }
  return teams;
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

std::vector<Cast> split_into_deployments(const std::vector<Role>& roles,
                                         const std::vector<Unchecked>& unread) {
  const ModelFolders folders(roles);
  Cast shared{.roles = roles, .left_out = unread};
  leave_out_orphans(folders, shared);
  const std::vector<Rivals> rivals = take_rivals(shared);
  if (rivals.empty()) return {shared};

  const FolderSet rival_folders = folders_of_models(rivals);
  const auto has_no_weights = [&](const FolderSet& some) {
    return std::ranges::any_of(
        some, [&](const std::string& folder) { return folders.lacking_weights.contains(folder); });
  };
  const bool any_wants_weights = has_no_weights(rival_folders);
  std::vector<std::string> unread_folders;
  unread_folders.reserve(unread.size());
  for (const Unchecked& item : unread) unread_folders.push_back(folder_identity(item.subject));

  std::vector<Cast> casts;
  for (const std::vector<Role>& team : pair_up(rivals)) {
    // What was found beside another of the models, such as weights or a tokenizer, is that model's.
    const FolderSet own_folders = folders_of_models({team});
    const auto is_anothers = [&](const std::string& folder) {
      return rival_folders.contains(folder) && !own_folders.contains(folder);
    };
    const bool takes_loose_weights = !any_wants_weights || has_no_weights(own_folders);

    Cast& cast = casts.emplace_back(Cast{.name = team[0].document->path});
    for (const Role& role : shared.roles) {
      if (is_anothers(role.folder) && (is_weights(role) || !role.document->named)) continue;
      if (takes_loose_weights || !folders.is_loose(role)) cast.roles.push_back(role);
    }
    cast.roles.insert(cast.roles.end(), team.begin(), team.end());
    for (std::size_t index = 0; index < shared.left_out.size(); ++index) {
      if (index >= unread.size() || !is_anothers(unread_folders[index]))
        cast.left_out.push_back(shared.left_out[index]);
    }
  }
  return casts;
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
