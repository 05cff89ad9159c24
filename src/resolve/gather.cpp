#include "resolve/gather.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/lists.h"
#include "core/text.h"
#include "readers/input.h"
#include "resolve/checkpoint.h"
#include "resolve/grouping.h"
#include "resolve/members.h"
#include "resolve/named_models.h"
#include "resolve/runtime_inputs.h"
#include "resolve/weight_tensors.h"
#include "resolve/whole_files.h"

namespace kvcontract {
namespace {

const std::string generic_runtime = "paged";

class DeploymentBuilder {
 public:
  DeploymentBuilder(const Library& library, const Request& request, const Roles& roles,
                    const FileGroup& files)
      : library_(library), request_(request), roles_(roles), files_(files) {}

  Deployment build(std::shared_ptr<const Evidence> evidence, const std::vector<Folder>& idle) {
    report_ = {.name = files_.name, .unchecked = files_.left_out, .strict = request_.strict};
    deployment_.evidence = std::move(evidence);
    deployment_.waived_rules = request_.waived_rules;
    choose_release();
    deployment_.overlay.settings =
        parse_settings(request_.settings, *deployment_.runtime, library_);
    add_stated();
    for (const std::string& shape : request_.shapes) {
      deployment_.observations.push_back(parse_observation(shape, *deployment_.runtime));
    }
    add_runtime_files();
    add_models(flags_.model_overrides);
    const std::set<const Document*> of_adapters = add_adapters();
    for (const Role& role : files_.roles) {
      if (role.dialect == nullptr && role.file_kind == nullptr &&
          !of_adapters.contains(role.document))
        place_other(role);
    }
    for (const Folder& folder : idle) refuse_unless_used(folder);
    excuse_other_copies();
    offer_weight_tensors();
    deployment_.opening = std::move(report_);
    add_members(library_, request_, deployment_);
    deployment_.plots_memory = request_.plots_memory;
    return std::move(deployment_);
  }

 private:
  void add_stated() {
    if (request_.stated.empty()) return;
    Overlay& overlay = deployment_.overlay;
    Value::Map settings = overlay.settings.map();
    settings.insert(request_.stated.begin(), request_.stated.end());
    if (const auto generation = settings.extract("generation");
        generation && !settings.contains("gpu"))
      overlay.assumed["generations"] = Value::List{generation.mapped()};
    overlay.settings = Value(std::move(settings)).from(overlay.settings);
  }

  void choose_release() {
    deployment_.has_runtime = roles_.chosen.runtime != nullptr || !request_.shapes.empty();
    const Runtime& runtime = roles_.chosen.runtime != nullptr ? *roles_.chosen.runtime
                                                              : *library_.runtime(generic_runtime);
    std::string asked = roles_.chosen.release;
    Origin origin{.flag = "--runtime " + request_.runtime};
    if (request_.release_place.span) origin = request_.release_place;
    for (const Role& role : files_.roles) {
      if (!asked.empty() || role.file_kind == nullptr) continue;
      const Value shown =
          release_shown(runtime.contract(runtime.newest_release()), *role.file_kind, role.keys);
      if (shown.is(Value::Type::text)) asked = shown.text();
      origin = {.file = role.document->path};
    }
    if (asked.empty()) asked = release_of_flags(runtime.contract(runtime.newest_release()));
    if (!asked.empty()) asked_release_ = asked;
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
      const Value shown = release_shown(
          newest, kind, flags_of(library_, newest, "", request_, files_.roles).values);
      if (shown.is(Value::Type::text)) return shown.text();
    }
    return {};
  }

  void add_runtime_files() {
    const Contract& runtime = *deployment_.runtime;
    for (const Role& role : files_.roles) {
      if (role.file_kind == nullptr) continue;
      deployment_.runtime_files[role.file_kind->name] = {role.document, role.keys};
      check_whole(*role.document, request_.headers_only, report_);
      if (auto weights = arrange_weights(runtime, *role.document)) {
        deployment_.runtime_weights.push_back(std::move(*weights));
      }
    }
    if (!request_.runtime_flags.empty() && roles_.chosen.runtime == nullptr) {
      throw InputError({.flag = "the words after --"},
                       "these are a runtime's flags; say which with --runtime");
    }
    flags_ = flags_of(library_, runtime, asked_release_, request_, files_.roles);
    for (const FileKind& kind : runtime.files) {
      if (kind.format == "flags") deployment_.runtime_files[kind.name] = {nullptr, flags_.values};
      if (flags_.values[kind.flag].has_content()) require_read(kind, flags_.values[kind.flag]);
    }
    deployment_.served_model = flags_.model;
    deployment_.modelled_words = flags_.modelled_words;
    std::ranges::copy(flags_.unchecked, std::back_inserter(report_.unchecked));
    std::ranges::copy(flags_.findings, std::back_inserter(report_.findings));
  }

  // The file that a flag names. Where there is none here, one that the user named stands for it.
  void require_read(const FileKind& kind, const Value& named) {
    const std::string path = path_named_by(named, request_);
    std::error_code absent;
    const bool exists = std::filesystem::exists(path, absent);
    const auto role = std::ranges::find(files_.roles, kind.name, [](const Role& each) {
      return each.file_kind != nullptr ? each.file_kind->name : "";
    });
    const bool is_given = role != files_.roles.end();
    if (is_given && (role->is_flagged || (!exists && role->document->named))) {
      if (!exists && role->document->path != named.plain()) take_for(named, role->document->path);
      return;
    }
    report_.unchecked.push_back(blocked_by(InputError(
        named.origin_or(),
        !exists    ? fmt::format("there is no {} here; give the file that it stands for as a PATH",
                              path.empty() ? named.plain() : path)
        : is_given ? fmt::format("the server reads {}, and not {}", path, role->document->path)
                   : fmt::format("{} could not be read as the server's settings", path))));
  }

  void take_for(const Value& named, const std::string& path) {
    report_.unchecked.push_back({Unchecked::Kind::skipped, named.plain(),
                                 fmt::format("not here, so {} stands for it", path)});
  }

  void add_models(const Value& overrides) {
    std::vector<DeployedModel>& models = deployment_.models;
    for (const Role& role : files_.roles) {
      if (role.dialect == nullptr) continue;
      DeployedModel model{recognise_model(library_, *role.dialect, *role.document, overrides)};
      check_whole(*role.document, request_.headers_only, report_);
      if (!role.document->weights.empty() && !claim_weights(model, *role.document))
        leave_weights(*role.document);
      models.push_back(std::move(model));
    }
    // A file that holds the weights is the one that is served; a config beside it is its source.
    std::stable_partition(models.begin(), models.end(), [](const DeployedModel& model) {
      return model.file.document->format != "json";
    });
    std::error_code absent;
    if (flags_.model.is_known() && !models.empty() && !request_.has_found_model &&
        !std::filesystem::exists(path_named_by(flags_.model, request_), absent))
      take_for(flags_.model, models[0].file.document->path);
    const auto unknown =
        std::stable_partition(models.begin(), models.end(),
                              [](const DeployedModel& model) { return model.file.family_known; });
    if (unknown == models.begin()) return;
    for (auto model = unknown; model != models.end(); ++model) {
      leave_unmodelled(*model->file.document, fmt::format("{} is not a family that we know",
                                                          model->file.family_name.literal()));
    }
    models.erase(unknown, models.end());
  }

  bool claim_weights(DeployedModel& model, const Document& document) {
    auto weights = arrange_checkpoint(library_, model.file, document, report_);
    if (weights) model.weights.push_back(std::move(*weights));
    return weights.has_value();
  }

  void offer_weight_tensors() {
    if (deployment_.models.empty() || !deployment_.has_runtime) return;
    deployment_.weight_tensors = [&library = library_, model = deployment_.models[0],
                                  settings = deployment_.overlay.settings,
                                  listed = std::make_shared<Value>()] {
      if (listed->is(Value::Type::absent)) *listed = weight_tensors(library, model, settings);
      return *listed;
    };
  }

  // Returns the files that it has dealt with.
  std::set<const Document*> add_adapters() {
    const auto is_named = [](const Role& role, std::string_view name) {
      return std::filesystem::path(role.document->path).filename() == name;
    };
    std::map<std::string, const Document*> configs;  // by folder
    for (const Role& role : files_.roles) {
      if (is_named(role, "adapter_config.json")) configs[role.folder] = role.document;
    }
    std::set<const Document*> taken;
    for (const Role& role : files_.roles) {
      if (!is_named(role, "adapter_model.safetensors") || !configs.contains(role.folder)) continue;
      taken.insert({configs[role.folder], role.document});
      const std::string folder = std::filesystem::path(role.document->path).parent_path();
      add_adapter(library_,
                  {.config = configs[role.folder], .weights = role.document, .path = folder},
                  request_.headers_only, deployment_, report_);
    }
    return taken;
  }

  void place_other(const Role& role) {
    const Document& document = *role.document;
    if (!role.why_skipped.empty()) {
      if (document.weights.empty() && !document.named) return skip(document, role.why_skipped);
      return leave_unmodelled(document,
                              role.why_skipped + " is not checked; leave it out of the paths");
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
    if (!role.why_unsure.empty()) {
      used_folders_.insert(role.folder);
      leave_unmodelled(document, role.why_unsure);
    } else if (!document.signatures.empty() && document.weights.empty() && !document.named) {
      report_.unchecked.push_back(unmodelled(
          document.path, "no runtime's config goes with this graph, so it was not compared",
          Origin{.file = document.path}));
      report_.unchecked.back().is_other_format = true;
    } else if (document.format == "safetensors" && document.weights.empty() &&
               document.other_parts.empty()) {
      leave_unmodelled(document, "this file holds no weights");
    } else if (document.format == "json" || document.weights.empty()) {
      // An index whose shards are all missing has no weights by which to be claimed.
      if (document.format == "safetensors") check_whole(document, request_.headers_only, report_);
      skip(document, "it describes no model or runtime that we know");
    } else {
      leave_weights(document);
    }
  }

  void leave_weights(const Document& document) {
    leave_unmodelled(
        document,
        deployment_.models.empty() && dialect_of(library_, document) == nullptr
            ? "there is no model to compare these weights with; give its config too"
            : "no weight here has a name that the model's family gives to attention, so none was "
              "compared");
  }

  void leave_unmodelled(const Document& document, const std::string& reason) {
    report_.unchecked.push_back(unmodelled(document.path, reason, Origin{.file = document.path}));
  }

  // A model is often published in several formats, of which a loader takes one.
  void excuse_other_copies() {
    std::set<std::string> compared;
    for (const DeployedModel& model : deployment_.models) {
      for (const StoredWeights& weights : model.weights)
        compared.insert(folder_identity(weights.document->path));
    }
    for (const auto& [kind, file] : deployment_.runtime_files) {
      if (file.document != nullptr && !file.document->signatures.empty())
        compared.insert(folder_identity(file.document->path));
    }
    for (Unchecked& item : report_.unchecked) {
      if (item.is_other_format && compared.contains(folder_identity(item.subject)))
        item = {Unchecked::Kind::skipped, item.subject,
                "the model in a format that is not compared"};
    }
  }

  // A file that the user named must be used.
  void skip(const Document& document, const std::string& reason) {
    report_.unchecked.push_back(
        {document.named ? Unchecked::Kind::blocking : Unchecked::Kind::skipped, document.path,
         reason});
  }

  // So must a folder, or a failed export would pass on the strength of another path.
  void refuse_unless_used(const Folder& folder) {
    if (request_.paths.size() == 1 || used_folders_.contains(folder.identity)) return;
    report_.unchecked.push_back({Unchecked::Kind::blocking, folder.path,
                                 "this folder holds no model, weights or runtime's file"});
  }

  const Library& library_;
  const Request& request_;
  const Roles& roles_;
  const FileGroup& files_;
  std::optional<std::string> asked_release_;
  RuntimeFlags flags_;
  Deployment deployment_;
  Report report_;
  std::set<std::string> used_folders_;  // for files that only a model or a runtime can tell
};

}  // namespace

std::vector<Deployment> gather(const Library& library, const Request& request) {
  const RuntimeChoice choice = choose_runtime(library, request.runtime);
  Evidence given = read_paths(request.paths);
  std::shared_ptr<const Evidence> evidence;
  if (auto named = with_named_models(library, request, given, choice)) {
    evidence = std::make_shared<const Evidence>(std::move(named->evidence));
    Request beside = request;
    beside.site = {.folder = named->folder};
    return gather(library, beside, evidence, named->choice);
  }
  Request whole = request;
  evidence =
      std::make_shared<const Evidence>(read_named_files(library, choice, std::move(given), whole));
  return gather(library, whole, evidence, choice);
}

std::vector<Deployment> gather(const Library& library, const Request& request,
                               const std::shared_ptr<const Evidence>& evidence,
                               const RuntimeChoice& choice) {
  const Roles roles = assign_roles(library, request, *evidence, choice);
  const std::vector<Folder> idle = idle_folders(roles.all, *evidence);
  std::vector<Deployment> deployments;
  for (const FileGroup& files : split_into_deployments(roles.all, evidence->unread)) {
    deployments.push_back(DeploymentBuilder(library, request, roles, files).build(evidence, idle));
  }
  return deployments;
}

}  // namespace kvcontract
