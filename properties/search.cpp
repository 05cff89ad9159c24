#include "properties/search.h"

#include <fmt/core.h>
#include <rapidcheck/seq/Create.h>
#include <rapidcheck/shrinkable/Create.h>
#include <rapidcheck/shrinkable/Operations.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <deque>
#include <future>
#include <mutex>
#include <set>
#include <utility>

#include "core/stopwatch.h"
#include "kernels/isolation.h"
#include "properties/cases/rapidcheck_choices.h"
#include "properties/cases/replay.h"
#include "properties/cases/shape_groups.h"
#include "properties/mistakes/triage.h"
#include "properties/shrinking/shrink.h"

namespace kvcontract {
namespace {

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
    // Interleave the topics, so that a short run tries each of them.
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
    Job job{implementation, {}, {space_, effort_.seed}};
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
  static constexpr std::int64_t large_period = 16;
  static constexpr std::int64_t group_size = 8;  // of small cases with one shape

  struct Job {
    const Implementation& implementation;
    std::deque<Case> history;
    ShapeGroups shapes;
  };

  struct Attempt {
    Case test;
    Outcome outcome;
  };
  // Empty if there is no case of that shape. A null shape is any.
  using Draw = std::function<std::optional<Case>(const Case* shape)>;

  // Every 16th case is large, every 32nd twice as large, and so on. Each size then gets the same
  // share of the time, and a longer run reaches longer contexts. One early climb through the sizes
  // lets a slow kernel meet them too.
  static int doublings_of(std::int64_t number) {
    constexpr int most_doublings = 12;
    if ((number + 1) % large_period != 0) return 0;
    const auto nth = static_cast<std::uint64_t>((number + 1) / large_period);
    if (nth > 8 && nth < 16) return static_cast<int>(nth - 8);
    return std::min(std::countr_zero(nth) + 1, most_doublings);
  }

  Attempt attempt_case(Job& job, const Case& test) const {
    constexpr std::size_t most_history = 8192;
    if (job.implementation.isolation) job.history.push_back(test);
    if (job.history.size() > most_history) job.history.pop_front();
    return {test, check_case(job.implementation, test, space_.layouts)};
  }

  void run(Job& job, std::int64_t number) {
    RapidCheckChoices choices(effort_.seed, number);
    const int doublings = doublings_of(number);
    Coverage& coverage = doublings > 0 ? *choices.among(large_turns_)
                                       : *turns_[(number - number / large_period) % turns_.size()];
    const Draw draw = [&](const Case* shape) {
      return draw_case(space_, coverage.topic, choices, doublings, shape).test;
    };
    std::optional<Attempt> attempt;
    if (job.implementation.isolation) {
      const std::int64_t group = number / (doublings > 0 ? 2 * large_period : group_size);
      attempt = attempt_in_group(job, {coverage.topic, doublings > 0, group}, number == 0, draw);
    } else if (const std::optional<Case> test = draw(nullptr)) {
      attempt = attempt_case(job, *test);
    }
    if (attempt) record(job, number, coverage, std::move(*attempt));
  }

  // Where the kernel declines the group's shape, others are tried until it takes one.
  std::optional<Attempt> attempt_in_group(Job& job, const ShapeGroups::Group& group, bool is_first,
                                          const Draw& draw) const {
    std::optional<Attempt> latest;
    const auto is_declined = [&](const Case* shape) {
      const std::optional<Case> test = draw(shape);
      if (test) latest = attempt_case(job, is_first ? with_few_tokens(space_, *test) : *test);
      return test && latest->outcome.kind == Outcome::Kind::declined;
    };
    // One group in four stays declined, so that the report shows what the kernel does not take.
    const bool stays_declined = !group.large && group.number % 4 == 0;
    if (!is_declined(job.shapes.of(group)) || stays_declined) return latest;

    const auto probe = [&](const Case& small) {
      const Attempt probed = attempt_case(job, small);
      if (probed.outcome.violated()) latest = probed;
      return probed.outcome.kind;
    };
    for (const Case& shape : job.shapes.fallback_shapes(group, probe)) {
      if (latest->outcome.violated() || !is_declined(&shape)) break;
    }
    return latest;
  }

  void record(const Job& job, std::int64_t number, Coverage& coverage, Attempt attempt) {
    const bool isolated = job.implementation.isolation != nullptr;
    const std::scoped_lock lock(mutex_);
    result_.count(coverage, attempt.test, attempt.outcome);
    if (isolated && result_.cases() == 1 && attempt.outcome.kind == Outcome::Kind::held)
      warm_up_seconds_ = stopwatch_.seconds();
    if (attempt.outcome.violated() && number < end_) {
      end_ = number;
      result_.failure = {attempt.test, std::move(attempt.outcome), attempt.test};
      history_of_failure_.assign(job.history.begin(), job.history.end() - (isolated ? 1 : 0));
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

std::string to_string(const Counterexample& failure) {
  return fmt::format("{} {}: {}\n{}", name_of(failure.test.operation),
                     violation_of(failure.outcome.property), failure.outcome.detail,
                     replay_text(failure.test));
}

}  // namespace kvcontract
