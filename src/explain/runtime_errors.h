// Errors that a runtime's contract knows, explained by `check`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "explain/known_messages.h"
#include "explain/logged_error.h"
#include "resolve/resolved.h"
#include "resolve/roles.h"

namespace kvcontract {

// With those of a log's values that no --set states. A model's own file outranks them too.
Resolved with_logged(const Resolved& resolved, const Value::Map& values);

struct RuntimeError {
  Finding finding;
  std::optional<Report> confirmed_by;  // empty if `check` does not find that fault in the inputs
};

class RuntimeErrors {
 public:
  // `deployment` is what the request gathers.
  RuntimeErrors(const Library& library, const Request& request, const Deployment& deployment);

  // For a log scanner, whose matches explain() takes.
  std::vector<std::string> patterns() const;

  // Empty if the error is no runtime's own. `facts` are what the log prints.
  std::optional<RuntimeError> explain(const LoggedError& error, const Value::Map& facts) const;

 private:
  struct Match {
    KnownMessage message;
    std::vector<std::string> captures;
    std::string conflict;  // why the inputs cannot be what gave the message
  };

  bool is_from(const Runtime& runtime, const LoggedError& error) const;
  std::optional<RuntimeError> confirm(Match& match, const LoggedError& error,
                                      const Value::Map& facts) const;

  const Library& library_;
  const Request& request_;
  std::shared_ptr<const Evidence> evidence_;
  RuntimeChoice asked_;
  std::string runtime_name_;  // empty if it may be any
  std::vector<RuntimePattern> patterns_;
};

}  // namespace kvcontract
