// Work on all cores, where each thread needs a library of its own.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "language/library.h"

namespace kvcontract {

// Numbers from 0, of which each is taken by one thread.
class Tasks {
 public:
  explicit Tasks(std::size_t count) : count_(count) {}

  std::optional<std::size_t> take() {
    const std::size_t task = next_++;
    return task < count_ ? std::optional(task) : std::nullopt;
  }

 private:
  std::size_t count_;
  std::atomic<std::size_t> next_ = 0;
};

// Calls `work` once in each thread, with `library` or one of its copies, and throws what any threw.
// A copy parses the contracts again, which fewer than `least_per_thread` tasks would not repay.
void on_all_cores(const Library& library, std::size_t task_count, std::size_t least_per_thread,
                  const std::function<void(const Library& own, Tasks& tasks)>& work);

}  // namespace kvcontract
