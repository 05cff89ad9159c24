#include "properties/search.h"

#include <fmt/core.h>
#include <rapidcheck/Random.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrinkable/Create.h>
#include <rapidcheck/shrinkable/Operations.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "kernels/isolation.h"
#include "properties/replay.h"
#include "properties/shrink.h"
#include "properties/stopwatch.h"
#include "properties/triage.h"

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
    Job job{implementation};
    const std::int64_t stride = implementation.isolation ? group_size : 1;
    if (implementation.isolation) implementation.isolation->restart();
    try {
      for (std::int64_t first = 0; (first = next_.fetch_add(stride)) < end_;) {
        for (std::int64_t number = first; number < first + stride && number < end_; ++number) {
          if (number > 0 && stopwatch_.seconds() - warm_up_seconds_ >= effort_.seconds) return;
          run(job, number);
        }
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

  const std::vector<Case>& history_of_failure() const { return history_of_failure_; }

 private:
  // Every 16th case is large, every 32nd twice as large, and so on. Each size then gets the same
  // share of the time, and a longer run reaches longer contexts.
  static constexpr std::int64_t large_period = 16;
  static constexpr int most_doublings = 12;
  // A user's kernel may compile for each shape, so this many cases have the same one.
  static constexpr std::int64_t group_size = 8;
  static constexpr std::int64_t large_group_size = 2;
  static constexpr std::size_t most_history = 8192;

  struct Job {
    const Implementation& implementation;
    std::deque<Case> history;
    // The latest group and its shape, for large cases or others, on each kind of layer.
    std::map<std::pair<bool, std::size_t>, std::pair<std::int64_t, std::optional<Case>>> shapes;
  };

  const Case* shape_for(Job& job, const Topic& topic, std::int64_t number, bool large) const {
    const std::int64_t group = 1 + number / (large ? large_period * large_group_size : group_size);
    auto& [latest_group, shape] = job.shapes[{large, topic.layer_kind}];
    if (std::exchange(latest_group, group) != group) {
      RapidCheckChoices choices(effort_.seed, -2 * group - (large ? 1 : 0));
      Topic plain = topic;
      plain.property =
          is_attention(topic.operation) ? Property::paged_equals_dense : Property::matches_model;
      shape = draw_case(space_, plain, choices, large ? 1 : 0).test;
    }
    return shape ? &*shape : nullptr;
  }

  // The first call may take long, so a hang in it is slow to tell. This one is unlikely to hang.
  Case gentlest(Case test) const {
    const Case drawn = test;
    const std::int64_t seq_len = std::min<std::int64_t>(drawn.sequences[0].seq_len, 3);
    test.sequences = {
        {seq_len, std::min(drawn.sequences[0].query_len, std::max<std::int64_t>(seq_len, 1))}};
    return keeps_to(space_, test) && why_unrunnable(test, space_.layouts).empty() ? test : drawn;
  }

  void run(Job& job, std::int64_t number) {
    RapidCheckChoices choices(effort_.seed, number);
    const bool isolated = job.implementation.isolation != nullptr;
    const bool large = (number + 1) % large_period == 0;
    const int doublings =
        large ? std::countr_zero<std::uint64_t>((number + 1) / large_period) + 1 : 0;
    Coverage& coverage = large ? *choices.among(large_turns_)
                               : *turns_[(number - number / large_period) % turns_.size()];
    std::optional<Case> test =
        draw_case(space_, coverage.topic, choices, std::min(doublings, most_doublings),
                  isolated ? shape_for(job, coverage.topic, number, large) : nullptr)
            .test;
    if (!test) return;
    if (isolated && number == 0) test = gentlest(*test);
    Outcome outcome = check_case(job.implementation, *test, space_.layouts);

    const std::scoped_lock lock(mutex_);
    result_.count(coverage, *test, outcome);
    if (isolated && result_.cases() == 1 && outcome.kind == Outcome::Kind::held)
      warm_up_seconds_ = stopwatch_.seconds();
    if (outcome.violated() && number < end_) {
      end_ = number;
      result_.failure = {*test, std::move(outcome), *test};
      history_of_failure_.assign(job.history.begin(), job.history.end());
    }
    if (isolated) job.history.push_back(std::move(*test));
    if (job.history.size() > most_history) job.history.pop_front();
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
  std::atomic<double> warm_up_seconds_ = 0;  // in which a kernel compiled, and which do not count
  std::mutex mutex_;
  SearchResult result_;
  std::vector<Case> history_of_failure_;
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

void shrink_while(Case start, const Space& space, double seconds,
                  const std::function<bool(const Case&)>& fails) {
  const Stopwatch stopwatch;
  const auto tree = rc::shrinkable::shrinkRecur(Step{std::move(start)}, [&](const Step& from) {
    return rc::seq::fromContainer(simpler_cases(space, from));
  });
  std::set<std::string> tried;
  rc::shrinkable::findLocalMin(tree, [&](const Step& step) {
    return stopwatch.seconds() < seconds && tried.insert(replay_text(step.test)).second &&
           why_unrunnable(step.test, space.layouts).empty() && fails(step.test);
  });
}

void shrink(Counterexample& failure, const Implementation& implementation, const Space& space,
            double seconds) {
  shrink_while(failure.test, space, seconds, [&](const Case& test) {
    Outcome outcome = check_case(implementation, test, space.layouts);
    if (!outcome.violated()) return false;
    failure.test = test;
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
  if (!result.failure) return result;
  if (jobs[0].isolation) {
    // With --cases alone there is no limit, but each step may cost a new process.
    triage(*result.failure, shared.history_of_failure(), jobs[0], space,
           std::isinf(effort.seconds) ? 30 : std::max(effort.seconds, 10.0));
  } else {
    shrink(*result.failure, jobs[0], space, std::max(effort.seconds, 10.0));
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
