// XML and HTML. Whatever passes through here as text or as an attribute's value stays text.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace kvcontract {

class Markup {
 public:
  // One whose value is empty is left out.
  using Attributes = std::initializer_list<std::pair<std::string_view, std::string>>;

  // Only for the program's own constants.
  Markup& raw(std::string_view markup);
  Markup& text(std::string_view text);
  // Keeps its line ends.
  Markup& lines(std::string_view text);

  Markup& element(std::string_view name, Attributes attributes,
                  const std::function<void()>& inside);
  Markup& element(std::string_view name, Attributes attributes, std::string_view content = {});

  const std::string& str() const { return markup_; }

 private:
  std::string markup_;
};

}  // namespace kvcontract
