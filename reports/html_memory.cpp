// Memory against context length. Only the lines are SVG, so that labels keep their size on a phone.
#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "reports/html.h"

namespace kvcontract {
namespace {

// A power of two that parts the axis in two to five.
double tick_step(double most) {
  double step = 1;
  while (step * 5 < most) step *= 2;
  return step;
}

std::string tokens_text(std::int64_t tokens) {
  return tokens >= 1024 && tokens % 1024 == 0 ? fmt::format("{}k", tokens / 1024)
                                              : std::to_string(tokens);
}

struct Chart {
  double most_tokens = 0;
  double most_bytes = 0;

  // In a square of side 100.
  std::string point(double tokens, double bytes) const {
    return fmt::format("{:.2f},{:.2f} ", 100 * tokens / most_tokens,
                       100 - 100 * bytes / most_bytes);
  }

  void draw_ticks(Html& html) const {
    const auto each_tick = [](double most, const auto& draw) {
      const auto step = static_cast<std::int64_t>(tick_step(most));
      for (std::int64_t tick = 0; tick <= static_cast<std::int64_t>(most) / step; ++tick)
        draw(tick * step, percent(static_cast<double>(tick * step), most));
    };
    each_tick(most_bytes, [&](std::int64_t bytes, const std::string& height) {
      html.element("div", {{"class", "y-tick"}, {"style", "bottom:" + height}},
                   [&] { html.span("", bytes == 0 ? "0" : binary_size(bytes)); });
    });
    each_tick(most_tokens, [&](std::int64_t tokens, const std::string& offset) {
      html.element("div", {{"class", "x-tick"}, {"style", "left:" + offset}}, tokens_text(tokens));
    });
  }
};

}  // namespace

void draw_memory(Html& html, const CacheMemory& memory) {
  if (memory.by_context.size() < 2) return;
  const std::int64_t tokens = memory.by_context.rbegin()->first;
  const std::int64_t bytes = memory.by_context.rbegin()->second;
  Chart chart{static_cast<double>(tokens), 1};
  for (const auto& point : memory.by_context)
    chart.most_bytes = std::max(chart.most_bytes, static_cast<double>(point.second));
  double fixed_bytes = 0;
  for (const StoreMemory& item : memory.stores) {
    if (!item.store.grows_with_context())
      fixed_bytes += static_cast<double>(item.bytes.value_or(0));
  }
  const double unwindowed_bytes = fixed_bytes + static_cast<double>(memory.bytes_per_token) *
                                                    static_cast<double>(memory.batch_size) *
                                                    chart.most_tokens;
  constexpr double most_drawable = 0x1p62;
  if (std::max(chart.most_bytes, chart.most_tokens) > most_drawable) return;
  const bool saves = unwindowed_bytes > 1.02 * chart.most_bytes && unwindowed_bytes < most_drawable;
  if (saves) chart.most_bytes = unwindowed_bytes;

  std::string line;
  for (const auto& [x, y] : memory.by_context)
    line += chart.point(static_cast<double>(x), static_cast<double>(y));
  const std::string floor = chart.point(chart.most_tokens, 0) +
                            chart.point(static_cast<double>(memory.by_context.begin()->first), 0);
  const std::string needs = fmt::format("{} at {}", binary_size(bytes), counted(tokens, "token"));
  const std::string caption = fmt::format(
      "For {} and a cache of {}{}.", counted(memory.batch_size, "sequence"), memory.dtype,
      memory.ranks > 1 ? fmt::format(", over all {} ranks", memory.ranks) : "");
  html.figure("card memory", "Memory against context length", caption, [&] {
    html.div("plot", [&] {
      chart.draw_ticks(html);
      html.element("svg",
                   {{"viewBox", "0 0 100 100"},
                    {"preserveAspectRatio", "none"},
                    {"role", "img"},
                    {"aria-label", needs}},
                   [&] {
                     html.element("polygon", {{"points", line + floor}});
                     if (saves)
                       html.element("polyline",
                                    {{"class", "unwindowed"},
                                     {"points", chart.point(0, fixed_bytes) + "100,0"}});
                     html.element("polyline", {{"class", "needed"}, {"points", line}});
                   });
    });
    html.div("legend", [&] {
      html.legend_item("needed", needs);
      if (!saves) return;
      html.legend_item("unwindowed", binary_size(static_cast<std::int64_t>(unwindowed_bytes)) +
                                         " if every layer kept every token");
    });
  });
}

}  // namespace kvcontract
