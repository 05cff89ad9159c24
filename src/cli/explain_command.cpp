#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>

#include "cli/output.h"
#include "explain/explain.h"

namespace kvcontract {
namespace {

Report explained(const Arguments& arguments) {
  try {
    Library library(arguments.contract_folders);
    if (arguments.log_path == "-")
      return LogExplainer(library, arguments.request).explain(std::cin, "standard input");
    std::ifstream log(arguments.log_path, std::ios::binary);
    if (!log)
      throw InputError({.file = arguments.log_path},
                       "cannot be opened: " + std::generic_category().message(errno));
    return LogExplainer(library, arguments.request).explain(log, arguments.log_path);
  } catch (const InputError& error) {
    return {.unchecked = {blocked_by(error)}};
  }
}

}  // namespace

Exit run_explain(const Arguments& arguments, const Console& console) {
  const Report report = explained(arguments);
  write_reports({report}, false, arguments, console);
  return report.count(Unchecked::Kind::blocking) == 0 ? Exit::holds : Exit::could_not_check;
}

}  // namespace kvcontract
