#include "reports/html.h"

#include <fmt/core.h>

#include "core/text.h"

namespace kvcontract {

Html& Html::prose(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '`');
  if (parts.size() % 2 == 0) {
    this->text(text);
    return *this;
  }
  for (std::size_t index = 0; index < parts.size(); ++index) {
    index % 2 == 0 ? this->text(parts[index]) : element("code", {}, parts[index]);
  }
  return *this;
}

void Html::remarks(const std::vector<Remark>& remarks) {
  if (remarks.empty()) return;
  element("dl", {}, [&] {
    for (const Remark& remark : remarks) {
      if (!remark.heading.empty())
        element("dt", {{"data-heading", remark.heading}}, remark.heading);
      // A command is shown exactly as it must be typed.
      element("dd", {},
              [&] { remark.heading == "replay" ? text(remark.text) : prose(remark.text); });
    }
  });
}

void Html::table(const TextTable& table, const std::vector<std::string>& tones) {
  constexpr std::size_t most_unbroken_bytes = 28;
  const std::vector<std::size_t> columns = table.filled_columns();
  const auto line = [&](const char* cell, const std::vector<std::string>& row,
                        const std::string& tone) {
    element("tr", {{"class", tone}}, [&] {
      for (const std::size_t column : columns) {
        const char* fit = row[column].size() > most_unbroken_bytes ? "long" : "";
        element(cell, {{"class", column + 1 == row.size() ? "aside" : fit}},
                [&] { prose(row[column]); });
      }
    });
  };
  if (!table.title.empty()) element("h3", {}, table.title + table.subtitle);
  div("scrolls", [&] {
    element("table", {}, [&] {
      line("th", table.columns, "");
      for (std::size_t row = 0; row < table.rows.size(); ++row)
        line("td", table.rows[row], tones.empty() ? "" : tones[row]);
    });
  });
  if (!table.footnote.empty()) element("p", {{"class", "aside"}}, table.footnote);
}

void Html::figure(const std::string& classes, std::string_view title, std::string_view caption,
                  const std::function<void()>& picture) {
  element("figure", {{"class", classes}}, [&] {
    element("figcaption", {}, [&] {
      element("h3", {}, title);
      element("p", {{"class", "aside"}}, caption);
    });
    picture();
  });
}

void Html::legend_item(const std::string& classes, std::string_view meaning) {
  span("key", [&] { element("i", {{"class", classes}}).element("span", {}, meaning); });
}

std::string percent(double part, double whole) {
  return fmt::format("{:.2f}%", 100 * part / whole);
}

}  // namespace kvcontract
