// The only file that includes RapidCheck, whose headers are slow to compile.
#include "properties/search.h"

#include <fmt/core.h>
#include <rapidcheck/Random.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrinkable/Create.h>
#include <rapidcheck/shrinkable/Operations.h>

#include <algorithm>
#include <chrono>

#include "properties/replay.h"
#include "properties/shrink.h"

namespace kvcontract {
namespace {

class RapidCheckChoices final : public Choices {
 public:
  explicit RapidCheckChoices(const rc::Random& random) : random_(random) {}
  std::uint64_t below(std::uint64_t count) override { return random_.next() % count; }

 private:
  rc::Random random_;
};

class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}
  bool has_passed() const {
    return std::chrono::duration<double>(Clock::now() - start_).count() >= seconds_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
  double seconds_;
};

Counterexample shrunk(const Implementation& implementation, const Space& space,
                      Counterexample failure, const Deadline& deadline) {
  const auto tree = rc::shrinkable::shrinkRecur(Case(failure.test), [&](const Case& test) {
    return rc::seq::fromContainer(simpler_cases(space, test));
  });
  rc::shrinkable::findLocalMin(tree, [&](const Case& test) {
    if (deadline.has_passed() || !why_unrunnable(test, space.layouts).empty()) return false;
    Outcome outcome = check_case(implementation, test, space.layouts);
    if (!outcome.violated()) return false;
    failure = {test, std::move(outcome)};
    return true;
  });
  return failure;
}

// The comparisons with the oracle and the plain model see the most, so they get more of the cases.
int turns_in_a_round(const Topic& topic) {
  if (topic.property == Property::paged_equals_dense) return 6;
  return topic.property == Property::matches_model ? 2 : 1;
}

// Indices into `coverage`. Every topic has a turn before any has two.
std::vector<std::size_t> one_round(const std::vector<Coverage>& coverage) {
  std::vector<std::size_t> turns;
  for (int turn = 0; turn < turns_in_a_round({}); ++turn) {
    for (std::size_t index = 0; index < coverage.size(); ++index) {
      if (turn < turns_in_a_round(coverage[index].topic)) turns.push_back(index);
    }
  }
  return turns;
}

}  // namespace

std::int64_t SearchResult::cases() const {
  std::int64_t count = 0;
  for (const Coverage& each : coverage) count += each.cases;
  return count;
}

std::int64_t SearchResult::declined() const {
  std::int64_t count = 0;
  for (const Coverage& each : coverage) count += each.declined;
  return count;
}

SearchResult search(const Implementation& implementation, const Space& space,
                    const Effort& effort) {
  SearchResult result;
  for (const Topic& topic : topics_of(space, implementation)) result.coverage.push_back({topic});
  std::vector<std::size_t> turns = one_round(result.coverage);
  const Deadline deadline(effort.seconds);
  rc::Random random(effort.seed);

  std::int64_t tried = 0;
  for (std::size_t turn = 0; !turns.empty() && tried < effort.cases && !deadline.has_passed();) {
    const std::size_t index = turns[turn % turns.size()];
    Coverage& coverage = result.coverage[index];
    RapidCheckChoices choices(random.split());
    const Drawn drawn = draw_case(space, coverage.topic, choices);
    if (!drawn.test && coverage.cases + coverage.declined == 0) {
      coverage.obstacle = drawn.refusal;
      std::erase(turns, index);
      continue;
    }
    ++turn;
    if (!drawn.test) continue;

    ++tried;
    Outcome outcome = check_case(implementation, *drawn.test, space.layouts);
    if (outcome.kind == Outcome::Kind::declined) {
      ++coverage.declined;
      coverage.obstacle = outcome.detail;
      continue;
    }
    ++coverage.cases;
    for (const Sequence& sequence : drawn.test->sequences) {
      result.longest_sequence = std::max(result.longest_sequence, sequence.seq_len);
    }
    if (outcome.violated()) {
      result.failure = shrunk(implementation, space, {*drawn.test, std::move(outcome)},
                              Deadline(std::max(effort.seconds, 10.0)));
      break;
    }
  }
  return result;
}

std::string faults_in(const Implementation& implementation, const Space& space, std::int64_t cases,
                      std::uint64_t seed) {
  const SearchResult result = search(implementation, space, {.seed = seed, .cases = cases});
  if (result.failure) return to_string(*result.failure);
  if (result.cases() > 0) return {};
  return "nothing was tested: " +
         (result.coverage.empty() ? "no operation is provided" : result.coverage[0].obstacle);
}

std::string to_string(const Counterexample& failure) {
  return fmt::format("{} {}: {}\n{}", name_of(failure.test.operation),
                     violation_of(failure.outcome.property), failure.outcome.detail,
                     replay_text(failure.test));
}

}  // namespace kvcontract
