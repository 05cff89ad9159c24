#include "checks/unknown_values.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/dtype.h"
#include "core/lists.h"
#include "core/text.h"

namespace kvcontract {
namespace {

bool is_blamed(const std::string& quantity, const Report& report) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return !finding.causes.empty() && contains(finding.causes[0].constraint, quantity);
  });
}

}  // namespace

void list_unknown_values(RuntimeScope& runtime, Report& report) {
  const Contract& contract = runtime.contract();
  for (const std::string& name : contract.quantity_names()) {
    const Value::List& declared = contract.declared_values(name);
    if (declared.empty() || is_blamed(name, report)) continue;
    std::vector<Statement> stated;
    runtime.in_case({}, [&] { stated = runtime.statements(name); });
    if (stated.empty() || !stated[0].value.is(Value::Type::text)) continue;
    const std::string& word = stated[0].value.text();
    std::vector<std::string> known;
    for (const Value& value : declared) known.push_back(value.plain());
    const auto is_word = [&](const auto& each) {
      return in_lower_case(each) == in_lower_case(word);
    };
    if (find_dtype(word) != nullptr || std::ranges::any_of(known, is_word)) continue;
    report.unchecked.push_back(
        {Unchecked::Kind::open, name,
         fmt::format("the contract does not describe `{}`{}", word, did_you_mean(word, known)),
         stated[0].value.origin_or()});
  }
}

}  // namespace kvcontract
