#pragma once

#include <algorithm>
#include <optional>

namespace kvcontract {

// How long a call may take before it counts as a hang, from how long the kernel has taken so far.
class TimeLimit {
 public:
  explicit TimeLimit(std::optional<double> stated_seconds) : stated_seconds_(stated_seconds) {}

  double seconds_to_load() const { return std::max(stated_seconds_.value_or(0), 120.0); }

  double seconds_for(double work, bool hurried) const {
    // A kernel that compiled once may do so again for each new shape.
    const double expected = 4 * slowest_seconds_ + 10 * work * seconds_ / work_;
    const double usual = stated_seconds_.value_or(slowest_seconds_ > 0 ? 5 + expected : 30);
    return hurried ? std::min(0.25 + expected, usual) : usual;
  }

  void count(double work, double seconds, bool first_in_its_process) {
    slowest_seconds_ = std::max(slowest_seconds_, seconds);
    if (first_in_its_process) return;
    seconds_ += seconds;
    work_ += work;
  }

 private:
  std::optional<double> stated_seconds_;
  double slowest_seconds_ = 0;
  double seconds_ = 0;
  double work_ = 1e5;  // not 0, or one tiny call's overhead would set the expected speed
};

}  // namespace kvcontract
