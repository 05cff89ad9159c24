#pragma once

namespace kvcontract {

// Runs an action when it goes out of scope, by an exception too.
template <class Action>
struct Finally {
  explicit Finally(Action given) : action(given) {}
  Finally(const Finally&) = delete;
  ~Finally() { action(); }
  Action action;
};

}  // namespace kvcontract
