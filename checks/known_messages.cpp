#include "checks/known_messages.h"

#include <algorithm>

#include "diagnosis/log_scan.h"

namespace kvcontract {
namespace {

// "AssertionError" alone could be anything.
constexpr std::size_t least_telling_bytes = 20;

void add_message(const Template& text, const Contract& contract, KnownMessage message,
                 std::vector<KnownMessage>& all) {
  std::size_t literal_bytes = 0;
  for (std::size_t part = 0; part < text.size(); ++part) {
    if (part % 2 == 0) {
      literal_bytes += text[part].value.text().size();
      message.pattern += pattern_of_text(text[part].value.text());
      continue;
    }
    const bool is_quantity =
        text[part].kind == Expression::Kind::name && contract.is_quantity(text[part].name);
    if (text[part].kind == Expression::Kind::name &&
        contract.find_tensor(text[part].name) != nullptr) {
      message.rule = "tensor-shape";
      message.pattern += R"((\d+(?:, ?\d+)*))";
      message.quantities.push_back(text[part].name);
      continue;
    }
    message.pattern += is_quantity ? R"(([\w.]*\w))" : "(.*?)";
    message.quantities.push_back(is_quantity ? text[part].name : "");
  }
  if (literal_bytes < least_telling_bytes) return;
  auto same = std::find_if(all.begin(), all.end(), [&](const KnownMessage& other) {
    return other.runtime == message.runtime && other.rule == message.rule &&
           other.pattern == message.pattern;
  });
  if (same == all.end()) same = all.insert(same, message);
  same->releases.push_back(contract.release);
}

void add_advice(const Contract& contract, KnownMessage message, std::vector<KnownMessage>& all) {
  add_message(message.advice->asserted, contract, message, all);
  message.is_symptom = true;
  for (const Template& symptom : message.advice->symptoms)
    add_message(symptom, contract, message, all);
}

}  // namespace

std::vector<KnownMessage> known_messages(Library& library, const std::string& runtime_name) {
  std::vector<KnownMessage> all;
  for (const std::string& name : library.runtime_names()) {
    if (!runtime_name.empty() && name != runtime_name) continue;
    const Runtime* runtime = library.runtime(name);
    std::vector<std::string> releases(runtime->releases().rbegin(), runtime->releases().rend());
    if (releases.empty()) releases.emplace_back();
    for (const std::string& release : releases) {
      const Contract& contract = runtime->contract(release);
      for (const Rule& rule : contract.rules) {
        add_advice(
            contract,
            {.runtime = runtime, .rule = rule.id, .definition = &rule, .advice = &rule.advice},
            all);
      }
      for (const CacheOperation& operation : contract.operations) {
        add_advice(contract,
                   {.runtime = runtime, .rule = "operation-axis", .advice = &operation.advice},
                   all);
      }
    }
  }
  return all;
}

}  // namespace kvcontract
