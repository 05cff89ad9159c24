#include "language/scope.h"

#include <gtest/gtest.h>

#include <random>

#include "core/error.h"

namespace kvcontract {
namespace {

class CountingScope : public Scope {
 public:
  using Scope::Scope;

  std::map<std::string, int> counts;  // of the times that each name was computed

 protected:
  Value compute(std::string_view name) override {
    ++counts[std::string(name)];
    return name == "assumption_count" ? Value(std::ssize(assumed())) : Scope::compute(name);
  }
};

Contract contract_defining(const Value::Map& definitions) {
  Contract contract;
  contract.indices["layer"] = parse_expression("range(depth)");
  for (const auto& [name, text] : definitions) contract.definitions.emplace(name, text);
  return contract;
}

TEST(Scope, ComputesAgainOnlyWhatReadASupposedName) {
  const Contract contract =
      contract_defining({{"a", 1}, {"b", "a + 1"}, {"other", 7}, {"total", "b + other"}});
  Evaluation evaluation;
  CountingScope scope(evaluation, contract);
  EXPECT_EQ(scope.get("total"), 9);
  {
    const Scope::Supposing supposing(scope, "a", 10);
    EXPECT_EQ(scope.get("total"), 18);
  }
  EXPECT_EQ(scope.get("total"), 9);
  const std::map<std::string, int> counts{{"a", 1}, {"b", 2}, {"other", 1}, {"total", 2}};
  EXPECT_EQ(scope.counts, counts);
}

// Each branch reads other names, so what depends on what changes with the values.
TEST(Scope, GivesWhatANewScopeWouldUnderAnyAssumptions) {
  const Value::Map definitions{{"a", 1},
                               {"b", "a + 1"},
                               {"c", 0},
                               {"depth", "1 + c % 3"},
                               {"branch", "b if c % 2 else depth"},
                               {"by_layer", "layer * branch if layer else a"},
                               {"total", "sum(by_layer for layer)"},
                               {"refused", "8 / (c % 3)"},
                               {"counted", "assumption_count + 1"},
                               {"top", "counted if a % 2 else total"}};
  const Contract contract = contract_defining(definitions);
  const std::vector<std::string> assumable{"a", "b", "c", "depth", "branch", "total"};
  const auto result = [](Scope& scope, const std::string& name) {
    try {
      return scope.get(name).literal();
    } catch (const InputError& error) {
      return std::string(error.what());
    }
  };
  std::mt19937 random(1);
  Evaluation evaluation;
  CountingScope scope(evaluation, contract);
  std::vector<std::unique_ptr<Scope::Supposing>> supposings;
  for (int step = 0; step < 1000; ++step) {
    const std::string& name = assumable[random() % assumable.size()];
    const Value value = random() % 4 == 0 ? Value() : Value(static_cast<int>(random() % 5));
    if (random() % 5 < 2) {
      supposings.push_back(std::make_unique<Scope::Supposing>(scope, name, value));
    } else if (supposings.empty()) {
      scope.assume(name, value);
    } else {
      supposings.pop_back();
    }
    Evaluation own;
    CountingScope fresh(own, contract);
    for (const auto& [assumed, given] : scope.assumed()) fresh.assume(assumed, given);
    for (const auto& [asked, text] : definitions) {
      if (random() % 2 == 0) continue;
      EXPECT_EQ(result(scope, asked), result(fresh, asked)) << asked << " at step " << step;
    }
  }
  while (!supposings.empty()) supposings.pop_back();
}

}  // namespace
}  // namespace kvcontract
