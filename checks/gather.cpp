#include "checks/gather.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "checks/casts.h"
#include "checks/flags.h"
#include "checks/whole_files.h"
#include "core/text.h"
#include "readers/input.h"

namespace kvcontract {
namespace {

const std::string generic_runtime = "paged";

class DeploymentBuilder {
 public:
  DeploymentBuilder(Library& library, const Request& request, const Roles& roles, const Cast& cast)
      : library_(library), request_(request), roles_(roles), cast_(cast) {}

  Deployment build(std::shared_ptr<const Evidence> evidence, const std::vector<Folder>& idle) {
    report_ = {.name = cast_.name, .unchecked = cast_.left_out, .strict = request_.strict};
    deployment_.evidence = std::move(evidence);
    deployment_.waived_rules = request_.waived_rules;
    choose_release();
    deployment_.settings = parse_settings(request_.settings, *deployment_.runtime, library_);
    for (const std::string& shape : request_.shapes) {
      deployment_.observations.push_back(parse_observation(shape, *deployment_.runtime));
    }
    add_models(add_runtime_files());
    for (const Role& role : cast_.roles) {
      if (role.dialect == nullptr && role.file_kind == nullptr) place_other(role);
    }
    for (const Folder& folder : idle) refuse_unless_used(folder);
    deployment_.opening = std::move(report_);
    deployment_.plots_memory = request_.plots_memory;
    return std::move(deployment_);
  }

 private:
  void choose_release() {
    deployment_.has_runtime = roles_.runtime != nullptr || !request_.shapes.empty();
    const Runtime& runtime =
        roles_.runtime != nullptr ? *roles_.runtime : *library_.runtime(generic_runtime);
    std::string asked = roles_.asked_release;
    Origin origin{.flag = "--runtime " + request_.runtime};
    for (const Role& role : cast_.roles) {
      if (!asked.empty() || role.file_kind == nullptr) continue;
      const Value shown =
          release_shown(runtime.contract(runtime.newest_release()), *role.file_kind, role.keys);
      if (shown.is(Value::Type::text)) asked = shown.text();
      origin = {.file = role.document->path};
    }
    if (asked.empty()) asked = release_of_flags(runtime.contract(runtime.newest_release()));
    const std::string release =
        asked.empty() ? runtime.newest_release() : runtime.release_for(asked, origin);
    deployment_.runtime = &runtime.contract(release);
    if (!deployment_.has_runtime) return;
    report_.runtime_name = runtime.name();
    report_.runtime_version = release;
    if (!asked.empty() && runtime.is_beyond_releases(asked)) {
      report_.unchecked.push_back(
          {Unchecked::Kind::open, runtime.name() + ' ' + asked,
           fmt::format("the contract ends at {}, whose rules were used", release)});
    }
  }

  // A flag that later releases dropped dates a deployment, as a file does.
  std::string release_of_flags(const Contract& newest) const {
    for (const FileKind& kind : newest.files) {
      if (kind.format != "flags" || !kind.release) continue;
      const Value shown = release_shown(newest, kind, flags_of(newest).values);
      if (shown.is(Value::Type::text)) return shown.text();
    }
    return {};
  }

  RuntimeFlags flags_of(const Contract& runtime) const {
    std::vector<Value> files;
    for (const Role& role : cast_.roles) {
      if (role.file_kind != nullptr && role.file_kind->holds_flags) files.push_back(role.keys);
    }
    return parse_runtime_flags(runtime, request_.runtime_flags, files);
  }

  // Returns the keys that the runtime's flags override in the model.
  Value add_runtime_files() {
    const Contract& runtime = *deployment_.runtime;
    for (const Role& role : cast_.roles) {
      if (role.file_kind == nullptr) continue;
      deployment_.runtime_files[role.file_kind->name] = {role.document, role.keys};
      check_whole(*role.document, request_.headers_only, report_);
      if (auto weights = arrange_weights(runtime, *role.document)) {
        deployment_.runtime_weights.push_back(std::move(*weights));
      }
    }
    if (!request_.runtime_flags.empty() && roles_.runtime == nullptr) {
      throw InputError({.flag = "-- " + join(request_.runtime_flags, " ")},
                       "these are a runtime's flags; say which with --runtime");
    }
    const RuntimeFlags flags = flags_of(runtime);
    for (const FileKind& kind : runtime.files) {
      if (kind.format == "flags") deployment_.runtime_files[kind.name] = {nullptr, flags.values};
      if (!kind.flag.empty()) note_if_another_was_read(kind, flags.values[kind.flag]);
    }
    for (const std::string& flag : flags.ignored) {
      report_.unchecked.push_back(
          {Unchecked::Kind::skipped, flag, "ignored, as the contract does not read it"});
    }
    report_.findings.insert(report_.findings.end(), flags.near_misses.begin(),
                            flags.near_misses.end());
    return flags.model_overrides;
  }

  // A path that leads nowhere here may be a container's name for the file that was read.
  void note_if_another_was_read(const FileKind& kind, const Value& path) {
    const auto read = deployment_.runtime_files.find(kind.name);
    if (read == deployment_.runtime_files.end() || !path.is(Value::Type::text)) return;
    const std::string& other = read->second.document->path;
    std::error_code error;
    if (std::filesystem::equivalent(path.text(), other, error) || error || is_missing(path.text()))
      return;
    report_.unchecked.push_back(
        {Unchecked::Kind::open, path.text(),
         fmt::format("--{} names it, but {} was read in its place", kind.flag, other)});
  }

  void add_models(const Value& overrides) {
    std::vector<DeployedModel>& models = deployment_.models;
    for (const Role& role : cast_.roles) {
      if (role.dialect == nullptr) continue;
      DeployedModel model{recognise_model(library_, *role.dialect, *role.document, overrides)};
      check_whole(*role.document, request_.headers_only, report_);
      if (!role.document->weights.empty() && !claim_weights(model, *role.document)) {
        leave_weights(*role.document, Unchecked::Kind::open);
      }
      models.push_back(std::move(model));
    }
    // A file that holds the weights is the one that is served; a config beside it is its source.
    std::stable_partition(models.begin(), models.end(), [](const DeployedModel& model) {
      return model.file.document->format != "json";
    });
    const auto unknown =
        std::stable_partition(models.begin(), models.end(),
                              [](const DeployedModel& model) { return model.file.family_known; });
    if (unknown == models.begin()) return;
    for (auto model = unknown; model != models.end(); ++model) {
      leave(*model->file.document, Unchecked::Kind::open,
            fmt::format("{} is not a family that we know", model->file.family_name.literal()));
    }
    models.erase(unknown, models.end());
  }

  static bool claim_weights(DeployedModel& model, const Document& document) {
    auto weights = arrange_weights(*model.file.family, document);
    if (weights) model.weights.push_back(std::move(*weights));
    return weights.has_value();
  }

  void place_other(const Role& role) {
    const Document& document = *role.document;
    if (!role.why_skipped.empty()) {
      const char* advice = document.named ? " is not checked; leave it out of the paths" : "";
      return leave(document, Unchecked::Kind::skipped, role.why_skipped + advice);
    }
    for (DeployedModel& model : deployment_.models) {
      if (const FileKind* kind = recognise_file(*model.file.family, document, role.keys)) {
        model.file.companions[kind->name] = role.keys;
        used_folders_.insert(role.folder);
        return;
      }
      if (document.format == "safetensors" && claim_weights(model, document)) {
        check_whole(document, request_.headers_only, report_);
        return;
      }
    }
    if (document.format == "yaml" && seems_to_hold_flags(role)) {
      used_folders_.insert(role.folder);
      leave(document, Unchecked::Kind::open,
            "it has keys like this runtime's, but was not recognised as its settings");
    } else if (document.format == "json" || document.weights.empty()) {
      // An index whose shards are all missing has no weights by which to be claimed.
      if (document.format == "safetensors") check_whole(document, request_.headers_only, report_);
      leave(document, Unchecked::Kind::skipped, "it describes no model or runtime that we know");
    } else {
      leave_weights(document, document.named ? Unchecked::Kind::blocking : Unchecked::Kind::open);
    }
  }

  bool seems_to_hold_flags(const Role& role) const {
    const RuntimeFlags flags = parse_runtime_flags(*deployment_.runtime, {}, {role.keys});
    return !flags.values.map().empty() || !flags.near_misses.empty();
  }

  void leave_weights(const Document& document, Unchecked::Kind kind) {
    report_.unchecked.push_back(
        {kind, document.path,
         deployment_.models.empty() && dialect_of(library_, document) == nullptr
             ? "there is no model to compare these weights with; give its config too"
             : "no weight here has a name that the model's family gives to attention, so none was "
               "compared"});
  }

  // A file that the user named must be used.
  void leave(const Document& document, Unchecked::Kind kind, const std::string& reason) {
    report_.unchecked.push_back(
        {document.named ? Unchecked::Kind::blocking : kind, document.path, reason});
  }

  // So must a folder, lest an export that failed pass by its neighbour. Alone, it compares nothing.
  void refuse_unless_used(const Folder& folder) {
    if (request_.paths.size() == 1 || used_folders_.contains(folder.identity)) return;
    report_.unchecked.push_back({Unchecked::Kind::blocking, folder.path,
                                 "this folder holds no model, weights or runtime's file"});
  }

  Library& library_;
  const Request& request_;
  const Roles& roles_;
  const Cast& cast_;
  Deployment deployment_;
  Report report_;
  std::set<std::string> used_folders_;  // for files that only a model or a runtime can tell
};

}  // namespace

std::vector<Deployment> gather(Library& library, const Request& request) {
  return gather(library, request, std::make_shared<const Evidence>(read_paths(request.paths)));
}

std::vector<Deployment> gather(Library& library, const Request& request,
                               const std::shared_ptr<const Evidence>& evidence) {
  const Roles roles = assign_roles(library, request, *evidence);
  const std::vector<Folder> idle = idle_folders(roles.all, *evidence);
  std::vector<Deployment> deployments;
  for (const Cast& cast : split_into_deployments(roles.all, evidence->unread)) {
    deployments.push_back(DeploymentBuilder(library, request, roles, cast).build(evidence, idle));
  }
  return deployments;
}

}  // namespace kvcontract
