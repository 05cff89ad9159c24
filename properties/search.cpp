// The only file that includes RapidCheck, whose headers are slow to compile.
#include "properties/search.h"

#include <fmt/core.h>
#include <rapidcheck/Random.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrinkable/Create.h>
#include <rapidcheck/shrinkable/Operations.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <future>
#include <mutex>
#include <set>

#include "properties/replay.h"
#include "properties/shrink.h"

namespace kvcontract {
namespace {

class RapidCheckChoices final : public Choices {
 public:
  RapidCheckChoices(std::uint64_t seed, std::uint64_t number)
      : random_(rc::Random::Key{seed, number, 0, 0}) {}
  std::uint64_t below(std::uint64_t count) override { return random_.next() % count; }

 private:
  rc::Random random_;
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

bool is_direct(const Topic& topic) {
  return topic.property == Property::paged_equals_dense ||
         topic.property == Property::matches_model;
}

// The properties that take one run of the kernel get more cases.
int turns_in_a_round(const Topic& topic) {
  if (topic.property == Property::paged_equals_dense) return 6;
  return is_direct(topic) || topic.property == Property::refuses_invalid ? 2 : 1;
}

// Cases are numbered, and each follows from its number and the seed, so that jobs can share them.
class Search {
 public:
  Search(const std::vector<Topic>& topics, const Space& space, const Effort& effort)
      : space_(space), effort_(effort), end_(effort.cases) {
    for (const Topic& topic : topics) {
      RapidCheckChoices choices(0, 0);
      result_.coverage.push_back({topic, 0, 0, draw_case(space, topic, choices).refusal});
    }
    // Every topic has a turn before any has two.
    for (int turn = 0; turn < turns_in_a_round({}); ++turn) {
      for (Coverage& each : result_.coverage) {
        if (!each.obstacle.empty() || turn >= turns_in_a_round(each.topic)) continue;
        turns_.push_back(&each);
        if (is_direct(each.topic)) large_turns_.push_back(&each);
      }
    }
    if (large_turns_.empty()) large_turns_ = turns_;
    if (turns_.empty()) end_ = 0;
  }

  void work(const Implementation& implementation) {
    try {
      for (std::int64_t number = next_++; number < end_; number = next_++) {
        if (number > 0 && stopwatch_.seconds() >= effort_.seconds) break;
        run(implementation, number);
      }
    } catch (...) {
      end_ = 0;  // or the other jobs would go on to the limit
      throw;
    }
  }

  SearchResult take() {
    result_.seconds = stopwatch_.seconds();
    return std::move(result_);
  }

 private:
  // Every 16th case is large, every 32nd twice as large, and so on. Each size then gets the same
  // share of the time, and a longer run reaches longer contexts.
  static constexpr std::int64_t large_period = 16;
  static constexpr int most_doublings = 12;

  void run(const Implementation& implementation, std::int64_t number) {
    RapidCheckChoices choices(effort_.seed, number);
    const bool large = (number + 1) % large_period == 0;
    const int doublings =
        large ? std::countr_zero<std::uint64_t>((number + 1) / large_period) + 1 : 0;
    Coverage& coverage = large ? *choices.among(large_turns_)
                               : *turns_[(number - number / large_period) % turns_.size()];
    const std::optional<Case> test =
        draw_case(space_, coverage.topic, choices, std::min(doublings, most_doublings)).test;
    if (!test) return;
    Outcome outcome = check_case(implementation, *test, space_.layouts);

    const std::scoped_lock lock(mutex_);
    result_.count(coverage, *test, outcome);
    if (outcome.violated() && number < end_) {
      end_ = number;
      result_.failure = {*test, std::move(outcome), *test};
    }
    result_.seconds = stopwatch_.seconds();
    if (effort_.progress) effort_.progress(result_);
  }

  const Space& space_;
  const Effort& effort_;
  const Stopwatch stopwatch_;
  std::vector<Coverage*> turns_;
  std::vector<Coverage*> large_turns_;
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> end_;  // the limit, or the number of the earliest failure so far
  std::mutex mutex_;
  SearchResult result_;
};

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

void SearchResult::count(Coverage& of_topic, const Case& test, const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::declined) {
    ++of_topic.declined;
    of_topic.obstacle = outcome.detail;
  } else {
    ++of_topic.cases;
    reach.add(test);
  }
}

void SearchResult::add(const SearchResult& other) {
  coverage.insert(coverage.end(), other.coverage.begin(), other.coverage.end());
  reach.add(other.reach);
  seconds += other.seconds;
  if (!failure) failure = other.failure;
}

void shrink(Counterexample& failure, const Implementation& implementation, const Space& space,
            double seconds) {
  const Stopwatch stopwatch;
  const auto tree = rc::shrinkable::shrinkRecur(Step{failure.test}, [&](const Step& from) {
    return rc::seq::fromContainer(simpler_cases(space, from));
  });
  std::set<std::string> tried;
  rc::shrinkable::findLocalMin(tree, [&](const Step& step) {
    if (stopwatch.seconds() >= seconds || !tried.insert(replay_text(step.test)).second ||
        !why_unrunnable(step.test, space.layouts).empty()) {
      return false;
    }
    Outcome outcome = check_case(implementation, step.test, space.layouts);
    if (!outcome.violated()) return false;
    failure.test = step.test;
    failure.outcome = std::move(outcome);
    return true;
  });
}

SearchResult search(std::span<const Implementation> jobs, const Space& space,
                    const Effort& effort) {
  Search shared(topics_of(space, jobs[0]), space, effort);
  std::vector<std::future<void>> others;
  for (const Implementation& job : jobs.subspan(1)) {
    others.push_back(std::async(std::launch::async, [&shared, &job] { shared.work(job); }));
  }
  shared.work(jobs[0]);
  for (std::future<void>& other : others) other.get();

  SearchResult result = shared.take();
  if (result.failure) shrink(*result.failure, jobs[0], space, std::max(effort.seconds, 10.0));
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
