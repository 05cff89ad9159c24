#include "reports/masking.h"

#include <unordered_map>

namespace kvcontract {
namespace {

struct Masker {
  const Secrets& secrets;
  // The reports of a fleet say much the same.
  mutable std::unordered_map<std::string, std::string> masked_texts;

  void mask(std::string& text) const {
    if (text.empty()) return;
    auto known = masked_texts.find(text);
    if (known == masked_texts.end()) known = masked_texts.emplace(text, secrets.masked(text)).first;
    text = known->second;
  }

  void mask(Origin& origin) const { mask_all(origin.file, origin.flag, origin.rule, origin.key); }

  // A value's line is never shown, so it need not be searched.
  void mask(Value& value) const {
    const Value source = value;
    if (value.is(Value::Type::text)) {
      std::string text = value.text();
      mask(text);
      value = std::move(text);
    } else if (value.is(Value::Type::list)) {
      Value::List items = value.list();
      mask(items);
      value = std::move(items);
    } else if (value.is(Value::Type::map)) {
      Value::Map members = value.map();
      mask(members);
      value = std::move(members);
    }
    if (source.origin() == nullptr) return;
    Origin origin = *source.origin();
    mask(origin);
    value = value.from(std::move(origin));
  }

  void mask(Label& label) const {
    mask_all(label.origin, label.text);
    if (label.origin.span) label.origin.span = secrets.masked(*label.origin.span);
  }

  void mask(Edit& edit) const {
    mask_all(edit.place, edit.text);
    edit.place.span = secrets.masked(*edit.place.span);
  }

  void mask(Arithmetic& row) const { mask_all(row.verb, row.origin); }
  void mask(Compared& item) const { mask(item.subject); }
  void mask(ExpectedTensor& tensor) const { mask(tensor.dtype); }
  void mask(CacheMemory& memory) const { mask(memory.dtype); }
  void mask(FuzzSummary& fuzz) const { mask(fuzz.kernel); }

  void mask(Finding& finding) const {
    mask_all(finding.message, finding.expected, finding.actual, finding.labels, finding.arithmetic,
             finding.notes, finding.fix.text, finding.fix.edits, finding.waiver, finding.replay);
  }

  void mask(Unchecked& item) const {
    mask_all(item.subject, item.reason, item.origin);
    if (item.origin && item.origin->span) item.origin->span = secrets.masked(*item.origin->span);
  }

  // Most layers have the value of the layer before, from the same place.
  void mask(Model& model) const {
    mask(model.architecture);
    for (auto& [name, by_layer] : model.hparams) {
      Value stated;
      Value masked;
      for (Value& value : by_layer) {
        if (value.origin() != stated.origin() || value != stated) mask(masked = stated = value);
        value = masked;
      }
    }
  }

  void mask(Value::Map& members) const {
    for (auto& [name, member] : members) mask(member);
  }

  template <class Item>
  void mask(std::vector<Item>& items) const {
    for (Item& item : items) mask(item);
  }

  template <class Item>
  void mask(std::optional<Item>& item) const {
    if (item) mask(*item);
  }

  template <class... Parts>
  void mask_all(Parts&... parts) const {
    (mask(parts), ...);
  }
};

}  // namespace

void mask_secrets(const Secrets& secrets, std::span<Report> reports) {
  const Masker masker{secrets};
  for (Report& report : reports) {
    masker.mask_all(report.name, report.listed_at, report.model, report.settings, report.tensors,
                    report.memory, report.findings, report.compared, report.unchecked, report.fuzz);
  }
}

}  // namespace kvcontract
