#include "explain/logged_launch.h"

#include <algorithm>
#include <cmath>

#include "core/lists.h"
#include "core/quantity.h"
#include "explain/printed_arguments.h"
#include "language/gpus.h"
#include "readers/table.h"
#include "readers/words.h"
#include "resolve/flags.h"
#include "resolve/gather.h"
#include "resolve/model_lookup.h"

namespace kvcontract {
namespace {

// False is left out where all arguments are printed, as it is then mostly the default.
void add_flag(const std::string& name, const Value& printed, bool is_changed,
              std::vector<Word>& words) {
  const auto add = [&](const std::string& text) {
    words.push_back({.text = text, .place = printed.origin_or()});
  };
  const std::vector<std::string> values = words_of_printed(printed.text());
  if (printed.text() == "False") {
    if (is_changed) add("--no-" + name);
  } else if (!values.empty()) {
    add("--" + name);
    if (printed.text() != "True") std::ranges::for_each(values, add);
  }
}

}  // namespace

Resolved with_logged(const Resolved& resolved, const Value::Map& values) {
  const bool has_family = resolved.has_model_file() && resolved.families()[0].file().family_known;
  Value::Map settings;
  for (const auto& [name, value] : values) {
    if (resolved.overlay().settings[name].is_known() || (has_family && is_model_quantity(name)))
      continue;
    try {
      const Quantity* shared = find_quantity(name);
      settings.emplace(name, shared != nullptr ? shared->accept(value) : value);
    } catch (const InputError&) {
      continue;  // the log only seemed to state it
    }
  }
  return resolved.with({.settings = settings});
}

Value::Map gpu_printed(const Value::Map& printed) {
  const Value all(printed);
  if (all["gpu"].is_known()) {
    const auto [quantity, value] = gpu_of_label(all["gpu"].plain());
    if (!quantity.empty()) return {{quantity, value.from(all["gpu"])}};
  }
  const Value capability = typed_word(all["capability"].plain());
  if (!capability.is_number() || std::abs(capability.real()) > 1000) return {};
  // It is written 8.9 or 89.
  const Value generation = generation_of_capability(
      std::llround(capability.real() * (capability.is(Value::Type::real) ? 10 : 1)));
  return generation.is_known() ? Value::Map{{"generation", generation}} : Value::Map();
}

LoggedLaunch::LoggedLaunch(const Library& library, const Request& request, const Deployment& given,
                           const LoggedStart& start)
    : library_(library),
      given_(given),
      start_(start),
      request_(request),
      evidence_(given.evidence),
      runtime_(given.has_runtime ? library.runtime(given.runtime->name)
                                 : library.runtime(start.runtime)) {
  request_.stays_on_machine = true;
  request_.stated.merge(gpu_printed(start.printed));
  for (const auto& [name, value] : start.printed) values_[name] = typed_word(value.text());
  if (runtime_ == nullptr) return;
  values_["runtime"] = runtime_->name();
  choose_release();
  take_flags();
  try {
    take_model();
    own_ = under(*runtime_, release_, {});
    if (is_older_) own_->has_runtime = false;
  } catch (const InputError&) {
    request_.runtime_flags = request.runtime_flags;  // the log only seemed to state them
  }
  is_whole_ = given.has_runtime || (own_ && !release_.empty());
}

Value LoggedLaunch::printed(const std::string& name) const {
  const auto found = start_.printed.find(runtime_->name() + '.' + name);
  return found == start_.printed.end() ? Value() : found->second;
}

void LoggedLaunch::choose_release() {
  asked_release_ = choose_runtime(library_, request_.runtime).release;
  if (asked_release_.empty() && printed("release").is_known())
    asked_release_ = printed("release").text();
  if (asked_release_.empty()) return;
  values_["release"] = asked_release_;
  try {
    release_ = runtime_->release_for(asked_release_, {});
  } catch (const InputError&) {
    is_older_ = true;
  }
}

void LoggedLaunch::take_flags() {
  std::vector<Word>& words = request_.runtime_flags;
  const bool has_users_flags = !words.empty();
  const Contract& contract =
      runtime_->contract(release_.empty() ? runtime_->newest_release() : release_);
  const Table table(log_catalogue().runtimes[runtime_->name()]);
  std::string names;
  for (const bool is_changed : {true, false}) {
    const auto found = start_.arguments.find(
        runtime_->name() + (is_changed ? ".changed_arguments" : ".all_arguments"));
    if (found == start_.arguments.end() || has_users_flags || has_parsed_flags_) continue;
    const std::vector<std::string> kept = table.texts("kept_arguments");
    const FlagSyntax syntax(library_, contract, asked_release_);
    has_parsed_flags_ = true;
    for (const auto& [key, value] : found->second) {
      std::string name = table["flags"][key].is_known() ? table["flags"][key].text() : key;
      std::ranges::replace(name, '_', '-');
      const bool is_kept = is_changed || contains(kept, key);
      if (is_kept && value.text() != "False") names += " --" + name;
      if (is_kept && is_modelled(syntax, "--" + name)) add_flag(name, value, is_changed, words);
    }
  }
  if (const Value command = printed("command"); words.empty() && command.is_known()) {
    try {
      words = shell_words(command.text(), command.origin_or());
    } catch (const InputError&) {
      words.clear();  // it is prose, or more than one command
    }
  }
  for (const Word& word : words) names += ' ' + word.text;
  std::ranges::replace(names, '_', '-');
  values_["arguments"] = names;
}

void LoggedLaunch::take_model() {
  if (!given_.models.empty() || !request_.paths.empty()) return;
  Value name = printed("model");
  if (!name.is_known()) name = under(*runtime_, release_, {}).served_model;
  if (!name.has_content()) return;
  try {
    const FoundModel found = find_model({.name = name}, request_);
    Evidence evidence = read_with_model({}, found);
    evidence_ = std::make_shared<const Evidence>(std::move(evidence));
    request_.paths = {found.path};
    request_.has_found_model = true;
  } catch (const InputError&) {
    missing_model_ = {Unchecked::Kind::open, "the log's model",
                      "it is not on this machine or in the Hugging Face cache", name.origin_or()};
  }
}

Deployment LoggedLaunch::under(const Runtime& runtime, const std::string& release,
                               const Value::Map& gpu) const {
  Request request = request_;
  if (!gpu.empty() && !request.stated.contains("gpu")) request.stated = gpu;
  const std::string listed = release.empty() ? runtime.newest_release() : release;
  if (!runtime.contract(listed).is_quantity("gpu")) request.stated.clear();
  // A patch release may have other flags than the release that stands for it.
  const bool is_asked = &runtime == runtime_ && release == release_ && !is_older_;
  Deployment deployment = std::move(
      gather(library_, request, evidence_, {&runtime, is_asked ? asked_release_ : release})[0]);
  if (has_parsed_flags_) {
    deployment.opening.findings.clear();
    deployment.opening.unchecked.clear();
  }
  return deployment;
}

}  // namespace kvcontract
