#include "core/overlay.h"

namespace kvcontract {
namespace {

const void* identity_of(const Value& container) {
  if (container.is(Value::Type::map)) return &container.map();
  return &container.list();
}

}  // namespace

const Value& Key::stated() const {
  static const Value absent;
  if (container.is(Value::Type::map)) return container[member.text()];
  const std::int64_t position = member.integer();
  return position >= 0 && position < std::ssize(container.list()) ? container.list()[position]
                                                                  : absent;
}

bool Key::is_written() const { return stated().is_users(); }

Origin Key::origin() const {
  if (is_written()) return *stated().origin();
  const Origin& parent = *container.origin();
  return {.file = parent.file,
          .flag = parent.flag,
          .key = (parent.key.empty() ? "" : parent.key + '.') + member.plain(),
          .is_setting = parent.is_setting};
}

bool Key::operator==(const Key& other) const {
  return identity_of(container) == identity_of(other.container) && member == other.member;
}

Overlay Overlay::with(const Overlay& change) const {
  Overlay both = *this;
  // A patch knows its map by address, so the settings are copied only if they change.
  if (!change.settings.map().empty())
    both.settings = merged(settings, change.settings).from(settings);
  both.patches.insert(both.patches.end(), change.patches.begin(), change.patches.end());
  for (const auto& [name, value] : change.assumed) both.assumed[name] = value;
  return both;
}

}  // namespace kvcontract
