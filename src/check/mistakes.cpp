#include "check/mistakes.h"

#include <algorithm>

#include "check/search.h"
#include "core/quantity.h"
#include "language/built_in.h"

namespace kvcontract {
namespace {

struct Confusions {
  std::vector<Confusion> all;
  Value::List common_head_sizes;
};

const Confusions& confusions() {
  static const Confusions known = [] {
    const Table root = built_in_table("contracts/confusions.toml");
    Confusions read{.common_head_sizes = root.items("common_head_sizes", Value::Type::integer)};
    for (const Value& item : root.items("confusions", Value::Type::map)) {
      const Table table(item);
      read.all.push_back({table.text("quantity"), parse_expression(table.required("used")),
                          table.text("factor"), parse_template(table.required("story")),
                          table.flag("is_rare"), table.text("hidden_by")});
    }
    return read;
  }();
  return known;
}

}  // namespace

const std::vector<Confusion>& known_confusions() { return confusions().all; }

std::vector<KnownMistake> possible_mistakes(Scope& scope, bool with_rare) {
  std::vector<KnownMistake> mistakes;
  for (const Confusion& confusion : known_confusions()) {
    if (confusion.is_rare && !with_rare) continue;
    const Value right = scope.get(confusion.quantity);
    const Value wrong = scope.evaluate(confusion.used);
    if (!right.is(Value::Type::integer) || !wrong.is(Value::Type::integer) || wrong == right)
      continue;
    if (wrong.integer() < 1 || wrong.integer() > find_quantity(confusion.quantity)->most) continue;
    const Cause cause = confusion.factor.empty() ? Cause{.used = std::string(confusion.used.text()),
                                                         .instead_of = confusion.quantity}
                                                 : Cause{.factor = confusion.factor};
    mistakes.push_back(
        {confusion.quantity, wrong, cause, scope.render(confusion.story), confusion.is_rare});
  }
  return mistakes;
}

std::vector<KnownMistake> mistakes_that_fit(Scope& scope, const std::function<bool()>& fits) {
  std::vector<KnownMistake> known = possible_mistakes(scope);
  // A fused tensor that was not split at all is wrong in several quantities at once.
  if (const Value shards = scope.get("tensor_parallel"); shards.is(Value::Type::integer)) {
    known.push_back({"tensor_parallel",
                     1,
                     {.factor = "tensor_parallel"},
                     "it was not divided among the " + shards.plain() + " shards"});
  }
  std::vector<KnownMistake> fitting;
  for (KnownMistake& mistake : known) {
    if (std::ranges::count(fitting, mistake.cause, &KnownMistake::cause) > 0) continue;
    const auto works = [&](const Value&) { return fits(); };
    if (values_that_work(scope, mistake.quantity, {mistake.wrong_value}, works).empty()) continue;
    mistake.objections.is_not_of_shards = mistake.cause.factor.empty();
    fitting.push_back(mistake);
  }
  rank(fitting);
  if (!fitting.empty()) fitting[0].cause.confidence = confidence_in_first(fitting);
  return fitting;
}

std::optional<std::size_t> head_size_rarity(const Value& key_length) {
  const Value::List& common = confusions().common_head_sizes;
  const auto found = std::find(common.begin(), common.end(), key_length);
  return found == common.end() ? std::nullopt : std::optional<std::size_t>(found - common.begin());
}

}  // namespace kvcontract
