#include "resolve/checkpoint.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "language/manifest_reader.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_stray_words = 3;  // `base_model.model.` has two
constexpr std::size_t most_misnamings = 8;
constexpr std::size_t most_misnaming_searches = 256;
constexpr std::size_t longest_name_bytes = 512;  // that is searched for a module or a misnaming

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Where each of the words between dots starts.
std::vector<std::size_t> word_starts(std::string_view name) {
  std::vector<std::size_t> starts = {0};
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (name[at] == '.') starts.push_back(at + 1);
  }
  return starts;
}

std::optional<std::string> undone(const Misnaming& misnaming, std::string_view name) {
  if (misnaming.is_prefix) {
    if (!name.starts_with(misnaming.stored)) return std::nullopt;
    return misnaming.meant + std::string(name.substr(misnaming.stored.size()));
  }
  const std::size_t at = name.find(misnaming.stored);
  if (at == std::string_view::npos) return std::nullopt;
  return std::string(name).replace(at, misnaming.stored.size(), misnaming.meant);
}

// Empty if the manifest applies.
std::string why_uncovered(const Checkpoint& checkpoint, const RecognisedModel& model) {
  Evaluation evaluation;
  FamilyScope family(evaluation, model, Value::Map());
  ManifestScope scope(family, checkpoint.manifest, checkpoint.storage, checkpoint);
  std::string reason;
  scope.in_case({}, [&] {
    if (scope.holds(checkpoint.manifest.covers) != true)
      reason =
          fmt::format("the manifest of {} does not cover this config", checkpoint.manifest.name);
    for (const auto& [why, condition] : checkpoint.storage.exclusions) {
      if (scope.evaluate(condition).is_true()) reason = why;
    }
  });
  return reason;
}

// Null if the model's type has no manifest.
std::shared_ptr<const Checkpoint> checkpoint_of(const Library& library,
                                                const RecognisedModel& model,
                                                const Document& document) {
  const std::string& dialect = dialect_of(library, *model.document)->name;
  Manifests& manifests = library.manifests(dialect);
  const Manifest* manifest = manifests.find(model.architecture.plain());
  if (manifest == nullptr) return nullptr;
  return std::make_shared<const Checkpoint>(*manifest, manifests.storage(), document);
}

StoredWeights weights_of(const Document& document, std::shared_ptr<const Checkpoint> checkpoint) {
  StoredWeights weights{.document = &document};
  for (const auto& [layer, tensors] : checkpoint->by_layer) {
    if (layer) weights.layers.emplace(*layer, tensors[0]->weight);
  }
  weights.checkpoint = std::move(checkpoint);
  return weights;
}

}  // namespace

std::string without_numbers(std::string_view name) {
  std::string pattern;
  pattern.reserve(name.size() + 4);
  std::size_t copied = 0;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (!is_digit(name[at]) || (at > 0 && name[at - 1] != '.')) continue;
    const std::size_t start = at;
    while (at < name.size() && is_digit(name[at])) ++at;
    if (at < name.size() && name[at] != '.') continue;
    pattern.append(name.substr(copied, start - copied)).append("{}");
    copied = at;
  }
  pattern.append(name.substr(copied));
  return pattern;
}

std::string without_digits(std::string_view name) {
  std::string pattern;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (at == 0 || !is_digit(name[at]) || !is_digit(name[at - 1]))
      pattern += is_digit(name[at]) ? '#' : name[at];
  }
  return pattern;
}

std::string_view module_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

Checkpoint::Checkpoint(const Manifest& of, const Storage& stored_as, const Document& document)
    : manifest(of), storage(stored_as) {
  list_names();
  tensors.reserve(document.weights.size());

  std::vector<Distance> distances;
  // Names that differ only in numbers are spelt alike, so most need no pattern to be tried.
  struct Alike {
    std::size_t distance = 0;
    std::string start;  // in place of what precedes the first digit
  };
  std::unordered_map<std::string, Alike> spelt;
  Value::Map stored;
  for (const Weight& weight : document.weights) {
    StoredTensor& tensor = tensors.emplace_back(StoredTensor{&weight, weight.name});
    const std::string pattern = without_numbers(weight.name);
    const std::string_view end(std::ranges::find_if(weight.name, is_digit), weight.name.end());
    if (const auto known = spelt.find(pattern); known != spelt.end()) {
      const auto& [distance, start] = known->second;
      distances.emplace_back(distance);
      if (start != tensor.name.substr(0, tensor.name.size() - end.size()))
        tensor.name = new_names_.emplace_back(start + std::string(end));
    } else {
      const Spelling spelling = respelt(weight.name);
      distances.push_back(spelling.distance);
      if (spelling.name != weight.name) tensor.name = new_names_.emplace_back(spelling.name);
      if (spelling.distance && spelling.name.ends_with(end)) {
        spelt.emplace(pattern, Alike{*spelling.distance,
                                     spelling.name.substr(0, spelling.name.size() - end.size())});
      }
      stored.emplace(without_numbers(tensor.name), value_of_shape(weight.shape));
    }
    if (!distances.back()) tensor.is_passed_over = passes_over(tensor);
    by_name_.add(tensor);
  }
  undo_misnamings(distances);
  for (const StoredTensor& tensor : tensors) {
    if (tensor.misnaming != nullptr)
      stored.emplace(without_numbers(tensor.name), value_of_shape(tensor.weight->shape));
  }
  patterns_ = std::move(stored);
  arrange(distances);
}

void Checkpoint::list_names() {
  for (const ManifestPart& part : manifest.parts) {
    for (const ManifestTensor& tensor : part.tensors) {
      const std::string name = without_digits(tensor.name.with_zeros());
      listed_names_.insert(name);
      listed_modules_.emplace(module_of(name));
      if (const std::string prefix = tensor.name.layer_prefix(); !prefix.empty()) {
        add_once(layer_prefixes_, prefix);
        const std::vector<std::size_t> starts = word_starts(prefix);
        for (std::size_t word = 1; word < starts.size(); ++word)
          add_once(listed_prefixes_, prefix.substr(0, starts[word]));
      }
    }
  }
}

Checkpoint::Distance Checkpoint::distance_of(std::string_view name) const {
  const std::string pattern = without_digits(name);
  if (listed_names_.contains(pattern)) return 0;
  if (pattern.size() > longest_name_bytes) return std::nullopt;
  std::size_t words = 1;
  for (auto module = module_of(pattern); !module.empty(); module = module_of(module), ++words) {
    if (listed_modules_.contains(std::string(module))) return words;
  }
  return std::nullopt;
}

Checkpoint::Spelling Checkpoint::respelt(std::string name, bool may_drop_prefix) const {
  Spelling best{name, distance_of(name)};
  const auto consider = [&](const std::string& other) {
    const Distance distance = distance_of(other);
    if (distance && (!best.distance || distance < best.distance)) best = {other, distance};
  };
  const auto consider_prefix = [&] {
    const std::string& prefix = manifest.optional_prefix;
    if (prefix.empty() || best.distance == 0U) return;
    consider(prefix + name);
    if (may_drop_prefix && name.starts_with(prefix)) consider(name.substr(prefix.size()));
  };
  consider_prefix();
  for (const auto& [from, to] : manifest.renames) {
    if (best.distance == 0U) break;
    if (!from.rewrite(name, to)) continue;
    consider(name);
    consider_prefix();
  }
  return best.distance ? best : Spelling{name};
}

// Tries names with a few words taken out, and then with another start.
std::optional<Misnaming> Checkpoint::misnaming_of(std::string_view name,
                                                  bool is_in_a_module) const {
  const std::vector<std::size_t> starts = word_starts(name);
  std::vector<Misnaming> candidates;
  for (std::size_t count = 1; count <= most_stray_words; ++count) {
    for (std::size_t first = 0; first + count < starts.size(); ++first) {
      const std::string words(name.substr(starts[first], starts[first + count] - starts[first]));
      if (without_numbers(words) != words) continue;
      candidates.push_back(first == 0 ? Misnaming{words, "", true} : Misnaming{'.' + words, "."});
    }
  }
  for (std::size_t count = 0; !is_in_a_module && count <= most_stray_words && count < starts.size();
       ++count) {
    const std::string words(name.substr(0, starts[count]));
    if (without_numbers(words) != words) break;
    for (const std::string& prefix : listed_prefixes_) candidates.push_back({words, prefix, true});
  }
  for (const Misnaming& candidate : candidates) {
    const Spelling mended = respelt(*undone(candidate, name), false);
    if (mended.distance == 0U && find(mended.name) == nullptr) return candidate;
  }
  return std::nullopt;
}

// With a misnaming undone, all else can be compared, and the misnaming is the one finding.
void Checkpoint::undo_misnamings(std::vector<Distance>& distances) {
  const auto undo = [&](const Misnaming& misnaming, std::size_t index) {
    StoredTensor& tensor = tensors[index];
    const auto name = undone(misnaming, tensor.weight->name);
    if (!name) return false;
    const Spelling mended = respelt(*name);
    const bool is_closer =
        mended.distance && (!distances[index] || mended.distance < distances[index]);
    const bool is_excused = !distances[index] && passes_over({tensor.weight, mended.name});
    if (!(is_closer || is_excused) || find(mended.name) != nullptr) return false;
    tensor.name = new_names_.emplace_back(mended.name);
    tensor.misnaming = &misnaming;
    tensor.is_passed_over = is_excused;
    distances[index] = mended.distance;
    by_name_.add(tensor);
    return true;
  };
  // One word after a module is a companion such as `scales`, and no misnaming.
  const auto is_suspect = [&](std::size_t index) {
    return distances[index].value_or(2) >= 2 && !tensors[index].is_passed_over &&
           tensors[index].misnaming == nullptr;
  };
  std::unordered_set<std::string> searched;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const std::string& name = tensors[index].weight->name;
    if (misnamings_.size() == most_misnamings || searched.size() == most_misnaming_searches) break;
    if (!is_suspect(index) || name.size() > longest_name_bytes ||
        !searched.insert(without_digits(name)).second || passes_over(tensors[index]))
      continue;
    const auto found = misnaming_of(name, distances[index].has_value());
    if (!found) continue;
    misnamings_.push_back(*found);
    for (std::size_t other = 0; other < tensors.size(); ++other) {
      if (is_suspect(other)) undo(misnamings_.back(), other);
    }
  }
}

void Checkpoint::arrange(const std::vector<Distance>& distances) {
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    StoredTensor& tensor = tensors[index];
    for (const std::string& prefix : layer_prefixes_) {
      if (!tensor.name.starts_with(prefix)) continue;
      const std::string_view rest = tensor.name.substr(prefix.size());
      const Size layer = parse_integer(rest.substr(0, rest.find('.')));
      if (layer && *layer >= 0) tensor.layer = std::min<std::int64_t>(*layer, INT32_MAX);
    }
    by_layer[tensor.layer].push_back(&tensor);
    tensor.is_listed = distances[index] == 0U;
    if (!tensor.is_passed_over) ++(distances[index] ? own_count_ : stranger_count_);
    if (distances[index].value_or(0) == 0) continue;
    std::string_view module = tensor.name;
    for (std::size_t word = 0; word < *distances[index]; ++word) module = module_of(module);
    tensor.module = module;
  }
}

Value Checkpoint::names_in(std::int64_t layer) const {
  Value::Map names;
  const auto own = by_layer.find(layer);
  if (own == by_layer.end()) return names;
  const std::string number = fmt::format("{}.", layer);
  for (const StoredTensor* tensor : own->second) {
    const std::size_t at = tensor->name.find(number);
    if (at != std::string_view::npos)
      names.emplace(tensor->name.substr(at + number.size()), value_of_shape(tensor->weight->shape));
  }
  return names;
}

const StoredTensor* Checkpoint::find(std::string_view name) const { return by_name_.find(name); }

const std::vector<const StoredTensor*>& Checkpoint::companions_in(std::string_view module) const {
  if (companions_.empty()) {
    companions_[""];
    for (const StoredTensor& tensor : tensors) {
      if (!tensor.module.empty()) companions_[tensor.module].push_back(&tensor);
    }
  }
  return companions_.at(companions_.contains(module) ? module : "");
}

bool Checkpoint::matches(const NamePattern& pattern, const StoredTensor& tensor) const {
  const std::string& prefix = manifest.optional_prefix;
  if (pattern.is_found_in(tensor.name)) return true;
  if (tensor.name != tensor.weight->name && pattern.is_found_in(tensor.weight->name)) return true;
  return !prefix.empty() && !tensor.name.starts_with(prefix) &&
         pattern.is_found_in(prefix + std::string(tensor.name));
}

bool Checkpoint::passes_over(const StoredTensor& tensor) const {
  const auto is_match = [&](const NamePattern& pattern) { return matches(pattern, tensor); };
  if (contains(storage.beside_weights, tensor.name.substr(tensor.name.rfind('.') + 1)) &&
      find(std::string(module_of(tensor.name)) + ".weight") != nullptr)
    return true;
  return tensor.is_passed_over || std::ranges::any_of(manifest.ignored, is_match) ||
         std::ranges::any_of(storage.ignored, is_match) ||
         std::ranges::any_of(manifest.uncompared,
                             [&](const auto& named) { return is_match(named.second); });
}

bool Checkpoint::has_match(const NamePattern& pattern) const {
  return std::ranges::any_of(tensors,
                             [&](const StoredTensor& tensor) { return matches(pattern, tensor); });
}

std::shared_ptr<const Checkpoint> empty_checkpoint(const Library& library,
                                                   const RecognisedModel& model) {
  const auto checkpoint = model.family_known ? checkpoint_of(library, model, Document()) : nullptr;
  return checkpoint && why_uncovered(*checkpoint, model).empty() ? checkpoint : nullptr;
}

std::optional<StoredWeights> arrange_checkpoint(const Library& library,
                                                const RecognisedModel& model,
                                                const Document& document, Report& report) {
  // A parameter archive keeps a GGUF file's keys, but its exporter chooses the tensors.
  if (document.format == "irpa" || document.weights.empty() || !model.family_known)
    return arrange_weights(*model.family, document);
  std::string reason = fmt::format("there is no manifest of {}", model.architecture.plain());
  if (const auto checkpoint = checkpoint_of(library, model, document)) {
    reason = why_uncovered(*checkpoint, model);
    if (reason.empty()) {
      // A test checks the built-in manifests against the built-in families.
      if (!library.users_files().empty())
        check_names(checkpoint->manifest, checkpoint->storage, *model.family);
      if (!checkpoint->is_recognised() && !arrange_weights(*model.family, document))
        return std::nullopt;
      return weights_of(document, checkpoint);
    }
  }
  auto weights = arrange_weights(*model.family, document);
  if (weights) {
    report.unchecked.push_back(unmodelled(
        document.path, reason + ", so only the embedding and attention's weights were compared",
        Origin{.file = document.path}));
  }
  return weights;
}

}  // namespace kvcontract
