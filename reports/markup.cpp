#include "reports/markup.h"

#include "core/text.h"
#include "core/utf8.h"

namespace kvcontract {

Markup& Markup::raw(std::string_view markup) {
  markup_ += markup;
  return *this;
}

Markup& Markup::text(std::string_view text) {
  constexpr std::string_view reserved = "&<>\"";
  constexpr const char* entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
  for (const char c : printable(text)) {
    if (const std::size_t which = reserved.find(c); which != std::string_view::npos) {
      markup_ += entities[which];
    } else {
      markup_ += c;
    }
  }
  return *this;
}

Markup& Markup::lines(std::string_view text) {
  std::string_view line_end;
  for (const std::string_view line : split(text, '\n'))
    raw(std::exchange(line_end, "\n")).text(line);
  return *this;
}

Markup& Markup::element(std::string_view name, Attributes attributes,
                        const std::function<void()>& inside) {
  raw("<").raw(name);
  for (const auto& [attribute, value] : attributes) {
    if (!value.empty()) raw(" ").raw(attribute).raw("=\"").text(value).raw("\"");
  }
  raw(">");
  inside();
  return raw("</").raw(name).raw(">");
}

Markup& Markup::element(std::string_view name, Attributes attributes, std::string_view content) {
  return element(name, attributes, [&] { text(content); });
}

}  // namespace kvcontract
