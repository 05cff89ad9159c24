// A LoRA adapter against its base: the tensors that PEFT would look for, and those that are stored.
#include <fmt/core.h>

#include <algorithm>

#include "check/compare.h"
#include "check/lora_config.h"
#include "check/manifest_ledger.h"
#include "core/text.h"

namespace kvcontract {
namespace {

const std::string peft_prefix = "base_model.model.";

struct BaseTensor {
  std::string name;
  Shape shape;
  bool is_linear = false;
  bool is_head = false;
  bool is_repeated = false;  // it stands for one in each expert or block of a tower
};

// Empty if a condition or a size cannot be told.
std::optional<std::vector<BaseTensor>> base_tensors(FamilyScope& family, const Checkpoint& base) {
  ManifestScope scope(family, base.manifest, base.storage, base);
  std::vector<BaseTensor> tensors;
  bool is_known = true;
  const auto holds = [&](const std::optional<Expression>& condition) {
    const auto truth = scope.holds(condition);
    is_known = is_known && truth;
    return truth == true;
  };
  const auto add_part = [&](const ManifestPart& part, std::int64_t layer) {
    if (!std::ranges::all_of(part.conditions, holds)) return;
    for (const ManifestTensor& tensor : part.tensors) {
      if (!holds(tensor.when)) continue;
      const std::vector<Shape> forms = wanted_shape(scope, *tensor.shape).forms;
      is_known = is_known && !forms.empty();
      std::vector<std::int64_t> numbers;
      for (const std::string& index : tensor.name.indices)
        numbers.push_back(index == "layer" ? layer : 0);
      BaseTensor& added = tensors.emplace_back(
          BaseTensor{"", forms.empty() ? Shape() : forms[0], tensor.linear, part.is_head,
                     numbers.size() > (part.is_in_layers ? 1U : 0U)});
      tensor.name.spell(numbers, added.name);
    }
  };
  const std::int64_t layer_count = family.get("block_count").integer();
  for (std::int64_t layer = 0; layer < layer_count; ++layer) {
    const Evaluation::Bound bound(scope.evaluation(), "layer", layer);
    for (const ManifestPart& part : base.manifest.parts) {
      if (part.is_in_layers || layer == 0) add_part(part, layer);
    }
  }
  return is_known ? std::optional(std::move(tensors)) : std::nullopt;
}

class AdapterComparer {
 public:
  AdapterComparer(const Adapter& adapter, Comparisons& out)
      : keys_(adapter.config->keys), config_(keys_), file_(*adapter.weights), out_(out) {
    for (const Weight& weight : file_.weights) stored_.insert(weight.name);
  }

  // Returns why it cannot, or else nothing.
  std::string compare(const std::vector<BaseTensor>& base, bool has_other_names) {
    for (const BaseTensor& tensor : base) {
      if (std::string reason = want(tensor); !reason.empty()) return reason;
    }
    std::vector<const Weight*> left_over;
    for (const Weight& weight : file_.weights) {
      if (!wanted_.contains(weight.name)) left_over.push_back(&weight);
    }
    if (has_other_names && (!left_over.empty() || !adapts_any_))
      return "PEFT has other names for this model's modules than its checkpoint has";
    out_.add(Comparison::Kind::other, {"adapter", file_.path});
    if (!adapts_any_) {
      add("adapter-targets", keys_["target_modules"].origin_or(),
          "the base model has none of the adapter's `target_modules`",
          "check that this is the model that the adapter was trained on");
      return {};
    }
    compare_shapes();
    compare_names(left_over);
    return {};
  }

 private:
  struct Wanted {
    Shape shape;
    Size rank_axis;
    Value rank;
    bool is_required = true;
  };

  // Notes what the adapter must or may store for one of the base's tensors.
  std::string want(const BaseTensor& tensor) {
    const std::string module(module_of(tensor.name));
    const std::string stem = peft_prefix + module;
    const std::string last_word = tensor.name.substr(module.size());
    // PEFT may save the embeddings unasked, in case tokens were added.
    wanted_[stem + last_word] = {.shape = tensor.shape, .is_required = config_.saves_whole(module)};
    wanted_[stem + ".base_layer" + last_word] = {.shape = tensor.shape, .is_required = false};
    const bool is_transposed = !tensor.is_linear && keys_["fan_in_fan_out"].is_true();
    const bool is_matrix = last_word == ".weight" && tensor.shape.size() == 2;
    const bool is_inner = is_matrix && !tensor.is_head &&
                          (tensor.is_linear || (is_transposed && is_in_layer(module)));
    if (!config_.adapts(module, is_inner)) {
      return tensor.is_repeated && config_.saves_whole(module) ? "it saves experts or a tower whole"
                                                               : "";
    }
    if (tensor.is_repeated)
      return "it adapts experts or a tower, which PEFT may hold in another form";
    if (last_word == ".bias") return {};
    const bool is_embedding = !tensor.is_linear && !is_in_layer(module);
    if (!is_matrix || !(tensor.is_linear || is_transposed || is_embedding))
      return fmt::format("it adapts `{}`, which is no linear layer or embedding", module);

    adapts_any_ = true;
    const Value& rank = config_.rank_of(module);
    const Size inputs = tensor.shape[tensor.is_linear ? 1 : 0];
    const Size outputs = tensor.shape[tensor.is_linear ? 0 : 1];
    wanted_[stem + (is_embedding ? ".lora_embedding_A" : ".lora_A.weight")] = {
        {rank.integer(), inputs}, 0, rank};
    wanted_[stem + (is_embedding ? ".lora_embedding_B" : ".lora_B.weight")] = {
        {outputs, rank.integer()}, 1, rank};
    if (keys_["use_dora"].is_true()) wanted_[stem + ".lora_magnitude_vector"] = {{outputs}};
    return {};
  }

  static bool is_in_layer(const std::string& module) { return without_numbers(module) != module; }

  // A wrong rank and a wrong base are a finding each, however many tensors show them.
  void compare_shapes() {
    std::vector<const Weight*> of_other_rank;
    std::vector<const Weight*> of_other_base;
    for (const Weight& weight : file_.weights) {
      const auto wanted = wanted_.find(weight.name);
      if (wanted == wanted_.end() || wanted->second.shape == weight.shape) continue;
      Shape at_its_rank = wanted->second.shape;
      if (const Size axis = wanted->second.rank_axis; axis && weight.shape.size() == 2)
        at_its_rank[*axis] = weight.shape[*axis];
      (at_its_rank == weight.shape ? of_other_rank : of_other_base).push_back(&weight);
    }
    if (!of_other_base.empty()) {
      const Weight& first = *of_other_base[0];
      add("adapter-shape", first.origin,
          fmt::format("`{}` is {}, but this base makes it {}{}", first.name, to_string(first.shape),
                      to_string(wanted_[first.name].shape), and_others(of_other_base.size())),
          "check that this is the model that the adapter was trained on, with the same vocabulary");
    }
    if (of_other_rank.empty()) return;
    const Weight& first = *of_other_rank[0];
    const Wanted& wanted = wanted_[first.name];
    add("adapter-rank", wanted.rank.origin_or(first.origin),
        fmt::format("`{}` has the rank {}, but the adapter's config gives it {}{}", first.name,
                    first.shape[*wanted.rank_axis].value_or(0), wanted.rank.plain(),
                    and_others(of_other_rank.size())),
        "use the adapter_config.json that was saved with these weights");
  }

  void compare_names(const std::vector<const Weight*>& left_over) {
    std::vector<std::string> missing;
    for (const auto& [name, wanted] : wanted_) {
      if (wanted.is_required && !stored_.contains(name)) missing.push_back(name);
    }
    // One stray prefix makes every tensor both missing and left over.
    for (const std::string& name : left_over.empty() ? std::vector<std::string>() : missing) {
      const Weight& weight = *left_over[0];
      if (!weight.name.ends_with(name.substr(peft_prefix.size()))) continue;
      const std::string prefix =
          weight.name.substr(0, weight.name.size() + peft_prefix.size() - name.size());
      return add("misnamed-weight", weight.origin,
                 fmt::format("the adapter's names start with `{}`, where PEFT looks for `{}`",
                             prefix, peft_prefix),
                 "rename them, or unwrap the model before saving the adapter");
    }
    if (!missing.empty()) {
      add("missing-weight", {.file = file_.path},
          fmt::format("{} has no `{}`{}", file_.path, missing[0], and_others(missing.size())),
          "check the base model and `target_modules`; PEFT would leave these untrained");
    }
    if (!left_over.empty()) {
      add("leftover-weight", left_over[0]->origin,
          fmt::format("PEFT would drop `{}`, which is for no module that is adapted{}",
                      left_over[0]->name, and_others(left_over.size())),
          "check the base model and `target_modules`");
    }
  }

  static std::string and_others(std::size_t count) {
    return count == 1 ? "" : fmt::format(" ({} tensors in all)", count);
  }

  void add(const std::string& rule, const Origin& origin, const std::string& message,
           const std::string& fix) {
    out_.add(
        Comparison::Kind::other, {rule, file_.path},
        Mismatch{
            .finding = {.rule = rule, .message = message, .labels = {{origin, ""}}, .fix = {fix}}});
  }

  const Value& keys_;
  const LoraConfig config_;
  const Document& file_;
  Comparisons& out_;
  std::set<std::string_view> stored_;
  ByName<Wanted> wanted_;
  bool adapts_any_ = false;
};

std::string compare_or_say_why_not(FamilyScope& base, const Adapter& adapter, Comparisons& out) {
  const Value& keys = adapter.config->keys;
  if (const Value other = LoraConfig::unmodelled_key(keys); other.is_known())
    return fmt::format("its `{}` is not modelled", other.origin_or().key);
  if (!keys["peft_type"].has_content() || truth_of(keys["target_modules"]) == false)
    return "its config lacks `peft_type` or `target_modules`";
  const Manifest& manifest = adapter.base->manifest;
  if (!manifest.uncompared.empty()) return "its base has parts that no manifest describes";
  const auto tensors = base_tensors(base, *adapter.base);
  if (!tensors) return "its base's config does not give every shape";
  return AdapterComparer(adapter, out).compare(*tensors, !manifest.renames.empty());
}

}  // namespace

void compare_adapter(FamilyScope& base, const Adapter& adapter, Comparisons& out) {
  const std::string reason = compare_or_say_why_not(base, adapter, out);
  if (reason.empty()) return;
  out.unchecked.push_back(unmodelled(adapter.weights->path,
                                     "this adapter was not compared, as " + reason,
                                     Origin{.file = adapter.config->path}));
}

}  // namespace kvcontract
