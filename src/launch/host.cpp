#include "launch/host.h"

#include <algorithm>

namespace kvcontract {

Host Host::container(const PlacedText& image) {
  return {.site = {.is_container = true}, .image = image};
}

void Host::mount(const PlacedText& path, const PlacedText& source, const Host& outer) {
  if (path.gap() != nullptr) return;
  // A folder that cannot be known is at least no other.
  const std::string outer_path = outer.site.full_path(source.spelling());
  const std::string inner_path = site.full_path(path.str());
  site.mounts.push_back(
      {inner_path, source.empty() ? "" : outer.site.local_path(source.spelling())});
  if (source.empty()) return;
  for (const Mount& each : outer.site.mounts) {
    if (const auto rest = path_below(each.path, outer_path))
      site.mounts.push_back({inner_path + *rest, each.source, each.model_id});
  }
  for (const auto& [name, text] : outer.files) {
    if (const auto rest = path_below(name, outer_path)) files[inner_path + *rest] = text;
  }
}

void Host::note_unread(const PlacedText& name) {
  if (std::ranges::count(unchecked, name.spelling(), &Unchecked::subject) > 0) return;
  unchecked.push_back({Unchecked::Kind::open, name.spelling(),
                       std::string(name.is_gap() ? "it cannot be known" : "it is not here") +
                           ", so any variables that it sets were not read",
                       name.place()});
}

}  // namespace kvcontract
