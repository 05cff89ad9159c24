#include "toy/toy.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "check/check.h"
#include "core/quantity.h"
#include "resolve/gather.h"
#include "toy/blind_spots.h"
#include "toy/recipe.h"
#include "toy/search.h"

namespace kvcontract {
namespace {

Document config_document(const Value& keys) {
  return {.path = "the toy", .format = "json", .keys = keys};
}

// The mark ends in a checksum of the config, so a toy that was edited no longer has it.
Value marked(const Value& config) {
  Value::Map mark = recipe().file["mark"].map();
  std::uint32_t checksum = 2166136261;  // FNV-1a
  for (const unsigned char byte : merged(config, mark).literal())
    checksum = (checksum ^ byte) * 16777619;
  for (auto& [key, text] : mark) text = fmt::format("{} {:08x}", text.text(), checksum);
  return merged(config, mark).from(config);
}

void require_unblocked(const Report& report) {
  for (const Unchecked& unchecked : report.unchecked) {
    if (unchecked.kind != Unchecked::Kind::blocking) continue;
    throw InputError(unchecked.origin.value_or(Origin{.rule = unchecked.subject}),
                     unchecked.reason);
  }
}

SizeProfile whole_profile(const Deployment& deployment) {
  const Resolved resolved(deployment);
  const Origin file{.file = deployment.models[0].file.document->path};
  if (!resolved.model()) {
    require_unblocked(check(resolved));
    throw InputError(file, "we cannot tell this model's cache");
  }
  SizeProfile profile = profile_of(resolved);
  if (profile.layers.empty())
    throw InputError(file, "this model has no attention, and so no sizes to confuse");
  return profile;
}

std::vector<std::string> hidden_by(const SizeProfile& profile) {
  BlindSpots spots = blind_spots_of(profile);
  spots.confusions.insert(spots.confusions.end(), spots.equal_sizes.begin(),
                          spots.equal_sizes.end());
  return spots.confusions;
}

// The runtime's own settings hold for the toy too, unless they describe the given model.
std::vector<Document> files_of_settings(const Deployment& given) {
  std::vector<Document> documents;
  for (const auto& [name, file] : given.runtime_files) {
    const FileKind& kind = *given.runtime->find_file(name);
    const bool describes_model =
        std::any_of(kind.reads.begin(), kind.reads.end(),
                    [](const auto& read) { return is_model_quantity(read.first); });
    if (file.document != nullptr && !kind.observed && !describes_model)
      documents.push_back(*file.document);
  }
  return documents;
}

class ToyMaker {
 public:
  ToyMaker(const Library& library, const Request& request)
      : library_(library), request_(request), given_(gather(library, request)[0]) {
    require_unblocked(given_.opening);
    if (given_.models.empty() && !request.paths.empty()) {
      throw InputError({.file = request.paths[0]},
                       "there is no model here; give its config, or no path for a default one");
    }
    if (given_.has_runtime)
      runtime_ = {library.runtime(given_.runtime->name), given_.runtime->release};
    // The toy's own keys are to state these.
    Value::Map deployed;
    for (const auto& setting : given_.overlay.settings.map())
      (is_model_quantity(setting.first) ? wanted_ : deployed).insert(setting);
    given_.overlay.settings = Value(deployed).from(given_.overlay.settings);
    std::erase_if(request_.settings, [&](const std::string& setting) {
      return wanted_.contains(split_setting(setting).name);
    });
  }

  Toy make() {
    Toy toy;
    std::optional<SizeProfile> given_profile;
    if (!given_.models.empty()) {
      toy.source_path = given_.models[0].file.document->path;
      given_profile = whole_profile(given_);
      toy.hidden_by_source = hidden_by(*given_profile);
    }
    const Deployment source = deploy(source_keys(toy));
    whole_profile(source);
    toy.config = search_for_toy(source, *dialect_of(library_, *source.models[0].file.document),
                                wanted_, [&](const Value& keys) { return deploy(keys); });

    if (toy.config[recipe().file.text("family_key")].is_known()) toy.config = marked(toy.config);

    const Deployment made = deploy(toy.config);
    toy.report = check(Resolved(made));
    const SizeProfile profile = whole_profile(made);
    toy.hidden_by_toy = hidden_by(profile);
    for (const LayerKind kind : given_profile.value_or(profile).kinds) {
      if (!profile.kinds.contains(kind))
        toy.notes.push_back(
            fmt::format("the toy has no {} layer, as {} has", to_string(kind), toy.source_path));
    }
    return toy;
  }

 private:
  Deployment deploy(const Value& keys) const {
    Evidence evidence{files_of_settings(given_)};
    evidence.documents.push_back(config_document(keys));
    return gather(library_, request_, std::make_shared<const Evidence>(std::move(evidence)),
                  runtime_)[0];
  }

  static Value stand_in(const std::string& architecture) {
    const Value& listed_one = recipe().file["stand_ins"][architecture];
    if (listed_one.is_known()) return listed_one;
    const Origin origin{.file = "the toy"};
    return Value(Value::Map{{recipe().file.text("family_key"), Value(architecture).from(origin)}})
        .from(origin);
  }

  Value source_keys(Toy& toy) const {
    if (given_.models.empty()) return stand_in(recipe().file.text("default_stand_in"));
    for (const DeployedModel& model : given_.models) {
      if (model.file.document->format == "json") return model.file.document->keys;
    }
    const std::string architecture = given_.models[0].file.family_name.plain();
    Value keys = stand_in(architecture);
    const Deployment deployment = deploy(keys);
    if (!deployment.models[0].file.family_known || !Resolved(deployment).model()) {
      throw InputError({.file = toy.source_path},
                       fmt::format("we know no config for the architecture `{}`; give the one that "
                                   "this file was made from",
                                   architecture));
    }
    toy.notes.push_back(fmt::format("{} is no config, so the toy starts from the defaults of {}",
                                    toy.source_path,
                                    deployment.models[0].file.family_name.plain()));
    return keys;
  }

  const Library& library_;
  Request request_;
  Deployment given_;
  RuntimeChoice runtime_;
  Value::Map wanted_;
};

}  // namespace

Toy make_toy(const Library& library, const Request& request) {
  return ToyMaker(library, request).make();
}

bool is_toy(const Value& config, const Toy& made) {
  return marked(config) == config || marked(config) == marked(made.config);
}

}  // namespace kvcontract
