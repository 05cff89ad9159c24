#include <fmt/core.h>

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "reports/html.h"
#include "reports/terminal.h"

namespace kvcontract {
namespace {

Value::List items_of(const Value& value) {
  return value.is(Value::Type::list) ? value.list() : Value::List{value};
}

// Each item with no match among the others: by position, if there are as many of them.
std::vector<bool> differing(const std::vector<std::string>& items,
                            std::vector<std::string> others) {
  const bool by_position = items.size() == others.size();
  std::vector<bool> differs;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (by_position) {
      differs.push_back(items[index] != others[index] && items[index] != "?" &&
                        others[index] != "?");
      continue;
    }
    const auto match = std::find(others.begin(), others.end(), items[index]);
    differs.push_back(match == others.end());
    if (match != others.end()) others.erase(match);
  }
  return differs;
}

std::vector<std::string> size_texts(const Product& product) {
  std::vector<std::string> sizes;
  for (const Factor& factor : product.factors) sizes.push_back(to_string(Shape{factor.size}));
  return sizes;
}

std::vector<std::string> item_texts(const Value& value) {
  std::vector<std::string> texts;
  for (const Value& item : items_of(value))
    texts.push_back(item.has_content() ? item.plain() : "?");
  return texts;
}

const char* tone_of(bool is_expected, const Finding& finding) {
  return is_expected == finding.blames_expected ? "fail" : "pass";
}

// Says that a row is the wrong one only if the finding does.
std::string side_of(const Arithmetic& row, const Finding& finding) {
  const auto holds_size = [&](const Value& value) {
    const Value::List items = items_of(value);
    return row.product.size() && contains(items, *row.product.size());
  };
  const bool is_expected = holds_size(finding.expected);
  if (is_expected == holds_size(finding.actual))
    return finding.blames_expected && !row.origin ? "fail" : "warning";
  return tone_of(is_expected, finding);
}

void draw_term(Html& html, const std::string& size, const std::string& unit, bool differs,
               std::size_t width) {
  html.element(differs ? "mark" : "span",
               {{"class", "term"}, {"style", fmt::format("--width:{}ch", width)}}, [&] {
                 html.element("b", {}, size);
                 if (!unit.empty()) html.text(" ").element("small", {}, unit);
               });
}

// The columns that a factor needs, so that those above and below it line up.
std::size_t term_width(const std::vector<Arithmetic>& rows, std::size_t index) {
  std::size_t width = 0;
  for (const Arithmetic& row : rows) {
    if (row.product.factors.size() > std::max<std::size_t>(index, 1))
      width = std::max(width, width_of(to_string(row.product.factors[index])));
  }
  return width;
}

void draw_product(Html& html, const std::vector<Arithmetic>& rows, const Arithmetic& row) {
  const Product& other = rows[&row == rows.data() ? rows.size() - 1 : 0].product;
  const std::vector<Factor>& factors = row.product.factors;
  const std::vector<std::string> sizes = size_texts(row.product);
  const std::vector<bool> differs = differing(sizes, size_texts(other));
  const auto unit_of = [&](std::size_t index) {
    return std::string(trimmed_front(to_string(factors[index]).substr(sizes[index].size())));
  };
  // Against a bare number, no one factor is to blame.
  const bool has_factors = factors.size() > 1 && other.factors.size() > 1;
  std::size_t total_width = 0;
  for (const Arithmetic& each : rows)
    total_width = std::max(total_width, to_string(Shape{each.product.size()}).size());
  draw_term(html, to_string(Shape{row.product.size()}), factors.size() == 1 ? unit_of(0) : "",
            !has_factors && row.product.size() != other.size(), total_width);
  for (std::size_t index = 0; factors.size() > 1 && index < factors.size(); ++index) {
    html.span("joined", [&] {
      html.span("sign", index == 0 ? "=" : "×");
      draw_term(html, sizes[index], unit_of(index), has_factors && differs[index],
                term_width(rows, index));
    });
  }
}

void draw_arithmetic(Html& html, const Finding& finding) {
  double largest = 0;
  for (const Arithmetic& row : finding.arithmetic)
    largest = std::max(largest, static_cast<double>(row.product.size().value_or(0)));
  for (const Arithmetic& row : finding.arithmetic) {
    html.div("side " + side_of(row, finding), [&] {
      html.div("verb", [&] { html.text(row.verb).element("small", {}, place_text(row)); });
      html.div("terms", [&] {
        draw_product(html, finding.arithmetic, row);
        if (!(row.product.size() > 0)) return;
        const auto size = static_cast<double>(*row.product.size());
        html.div("bar", [&] { html.element("i", {{"style", "width:" + percent(size, largest)}}); });
      });
    });
  }
}

void draw_value(Html& html, const char* verb, const char* tone, const Value& value,
                const Value& other) {
  const std::vector<std::string> items = item_texts(value);
  const std::vector<std::string> others = item_texts(other);
  const std::vector<bool> differs = differing(items, others);
  html.div(std::string("side ") + tone, [&] {
    html.div("verb", verb).div("terms", [&] {
      for (std::size_t index = 0; index < items.size(); ++index) {
        const std::size_t other_width = index < others.size() ? width_of(others[index]) : 0;
        draw_term(html, items[index], "", differs[index],
                  std::max(width_of(items[index]), other_width));
      }
    });
  });
}

}  // namespace

void draw_comparison(Html& html, const Finding& finding) {
  const bool has_values = finding.expected.has_content() && finding.actual.has_content();
  if (!has_values && finding.arithmetic.empty()) return;
  html.div("comparison", [&] {
    if (has_values) {
      draw_value(html, "expected", tone_of(true, finding), finding.expected, finding.actual);
      draw_value(html, "actual", tone_of(false, finding), finding.actual, finding.expected);
    }
    if (has_values && !finding.arithmetic.empty()) html.raw("<hr>");
    draw_arithmetic(html, finding);
  });
}

}  // namespace kvcontract
