#include "properties/cases/space.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/choice.h"
#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"
#include "properties/oracle/cache_model.h"
#include "properties/oracle/oracle.h"

namespace kvcontract {
namespace {

// These bound the time and the memory of one case, whatever the user fixes.
constexpr double most_work = 0x1p33;
constexpr double most_elements = 0x1p26;

// The elements that the harness generates, stores and compares one by one.
double elements_of(const Case& test) {
  const bool whole_pool = test.operation == Operation::roll || test.operation == Operation::resize;
  std::int64_t pages = whole_pool ? test.num_blocks : test.pages_needed() + 1;
  if (test.operation == Operation::resize) pages += test.amount;
  const auto channels = static_cast<double>(test.key_length + test.value_length);
  if (test.operation == Operation::sequence) {
    const StepSummary summary = summary_of_steps(test);
    const auto pool = static_cast<double>(std::max(pages, summary.largest_batch_size)) *
                      static_cast<double>(test.block_size);
    return channels * (pool + summary.tokens_moved) *
           (static_cast<double>(test.kv_heads) + static_cast<double>(test.query_heads) / 8);
  }
  const bool merges =
      test.operation == Operation::merge || test.property == Property::parts_merge_to_whole;
  const auto queries =
      static_cast<double>(test.query_count()) * static_cast<double>(test.query_heads);
  return channels * (static_cast<double>(pages) * static_cast<double>(test.block_size) *
                         static_cast<double>(std::max(test.kv_heads, test.tensor_parallel)) +
                     queries * static_cast<double>(merges ? test.amount + 1 : 1));
}

std::string choices_of(const Field& field) {
  if (field.spell == nullptr) return fmt::format("from {} to {}", field.least, field.most);
  std::vector<std::string> names;
  for (auto value = field.least; value <= field.most; ++value) names.push_back(field.text(value));
  return listed(names, "or", names.size());
}

}  // namespace

const std::vector<std::int64_t>* Space::allowed(std::string_view name,
                                                const Allowed& layer_kind) const {
  for (const Allowed* source : {&fixed, &layer_kind}) {
    if (const auto found = source->find(name); found != source->end()) return &found->second;
  }
  return nullptr;
}

Space& Space::fix(std::string_view name, const std::vector<Value>& values) {
  static constexpr Field seq_len{.least = 0, .most = 1 << 30};
  static constexpr Field batch_size{.least = 1, .most = 1 << 16};
  const Field* field = name == "seq_len"      ? &seq_len
                       : name == "batch_size" ? &batch_size
                                              : find_field(name);
  std::vector<std::int64_t> numbers;
  for (const Value& value : values) {
    const Origin origin = value.origin_or();
    if (field == nullptr) throw InputError(origin, fmt::format("a case has no `{}`", name));
    const auto number = field->parse(value.plain());
    if (!number) {
      throw InputError(origin, fmt::format("the kernels cannot take `{}` for {}: it must be {}",
                                           value.plain(), name, choices_of(*field)));
    }
    numbers.push_back(*number);
  }
  if (!numbers.empty()) fixed[std::string(name)] = std::move(numbers);
  return *this;
}

std::set<Feature> features_of(const Case& test) {
  bool empty = false;
  bool shared = false;
  for (std::size_t index = 0; index < test.sequences.size(); ++index) {
    const auto [seq_len, query_len] = test.sequences[index];
    empty = empty || query_len == 0 || (seq_len == 0 && test.operation != Operation::append);
    shared = shared || test.shared_tokens(index) > 0;
  }
  if (test.operation == Operation::sequence) {
    empty = false;  // an empty sequence is never passed to the kernel
    shared = std::any_of(test.steps.begin(), test.steps.end(),
                         [](const CacheStep& step) { return step.method == Method::fork; });
  }
  const std::pair<Feature, bool> uses[] = {
      {Feature::window, test.window > 0},
      {Feature::softcap, test.soft_cap > 0},
      {Feature::alibi, test.alibi},
      {Feature::sinks, test.sinks},
      {Feature::empty_sequences, empty},
      {Feature::strided, test.strided},
      {Feature::invalid, test.property == Property::refuses_invalid},
      {Feature::huge_pool, test.num_blocks > test.pages_needed() + 1024},
      {Feature::shared_prefix, shared},
      {Feature::nan_poison, test.property == Property::nan_poison},
      {Feature::latent, test.latent},
      {Feature::token_scales, test.token_scales},
      {Feature::mixed_precision,
       !is_quantised(test.cache_element) && test.query_element != test.cache_element},
      {Feature::log_sum_exp, test.log_sum_exp || test.property == Property::parts_merge_to_whole},
      {Feature::any_layout, test.layout != 0 || test.property == Property::layouts_agree}};
  static_assert(std::size(uses) == std::size(feature_names));
  std::set<Feature> features;
  for (const auto& [feature, used] : uses) {
    if (used) features.insert(feature);
  }
  return features;
}

Space space_with_every_feature() {
  Space space;
  for (std::size_t feature = 0; feature < std::size(feature_names); ++feature) {
    space.features.insert(static_cast<Feature>(feature));
  }
  space.features.erase(Feature::huge_pool);
  return space;
}

std::set<Feature> named_features(const std::vector<std::string>& words, std::string_view flag) {
  std::set<Feature> features;
  for (const std::string& word : words) {
    for (const std::string_view name : split(word, ',')) {
      if (name == "all") {
        features.merge(space_with_every_feature().features);
      } else {
        features.insert(static_cast<Feature>(choice_among(feature_names, name, flag, "feature")));
      }
    }
  }
  return features;
}

double work_of(const Case& test) {
  constexpr double work_per_element = 8;
  constexpr std::int64_t work_per_logit = 32;
  constexpr double work_per_page = 256;
  double work = work_per_element * elements_of(test) +
                work_per_page * static_cast<double>(test.pages_needed());
  if (!is_attention(test.operation)) return work;
  for (const auto [seq_len, query_len] : test.sequences) {
    const std::int64_t seen = test.window > 0 ? std::min(seq_len, test.window) : seq_len;
    // The oracle skips most queries of a long prefill, but the kernel does not.
    const std::int64_t queries = std::max(std::min(query_len, most_exact_queries), query_len / 4);
    work += static_cast<double>(queries * seen) * static_cast<double>(test.query_heads) *
            static_cast<double>(test.key_length + test.value_length + work_per_logit);
  }
  return work;
}

std::string why_unrunnable(const Case& test, const LayoutSource& layouts) {
  if (std::string cause = why_malformed(test); !cause.empty()) return cause;
  if (work_of(test) > most_work || elements_of(test) > most_elements) {
    return "a case of these sizes would take too much time or memory";
  }
  if (test.operation == Operation::resize) {
    Case resized = test;
    resized.num_blocks = test.amount;
    if (Placement after = place(resized, layouts); after.shards.empty()) return after.refusal;
  }
  return place(test, layouts).refusal;
}

bool keeps_to(const Space& space, const Case& test) {
  return std::any_of(space.layer_kinds.begin(), space.layer_kinds.end(), [&](const Allowed& kind) {
    const auto permits = [&](std::string_view name, std::int64_t value) {
      const auto* values = space.allowed(name, kind);
      return values == nullptr || contains(*values, value);
    };
    bool kept = is_paged(test.steps) || permits("batch_size", std::ssize(test.sequences));
    for (const Field& field : case_fields()) kept = kept && permits(field.name, field.get(test));
    if (test.operation == Operation::sequence) return kept;  // steps pass through every length
    for (const Sequence& sequence : test.sequences) {
      kept = kept && permits("seq_len", sequence.seq_len) &&
             (space.paged || test.pages_of(sequence) == 1);
    }
    return kept;
  });
}

}  // namespace kvcontract
