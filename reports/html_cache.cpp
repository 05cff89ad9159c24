// Pictures of what a cache is made of: its layers, and the axes of its tensors.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.h"
#include "reports/html.h"

namespace kvcontract {
namespace {

constexpr std::int64_t most_boxes = 32;
constexpr std::size_t most_layouts = 4;

// One factor, as boxes. `inner` is the factors that follow it.
void draw_level(Html& html, const Factor& factor, const Product& inner) {
  const std::int64_t boxes =
      std::clamp<std::int64_t>(factor.size.value_or(most_boxes), 1, most_boxes);
  std::vector<std::string> asides;
  if (factor.unit.empty() && !factor.axis.empty()) {
    std::string& axis = asides.emplace_back(factor.axis);
    std::replace(axis.begin(), axis.end(), '_', ' ');
  }
  if (!inner.factors.empty() && inner.size())
    asides.push_back(counted(*inner.size(), "element") + " each");
  const bool is_cut = !factor.size || *factor.size > most_boxes;
  html.element("div", {{"class", "level"}, {"style", fmt::format("--boxes:{}", boxes)}}, [&] {
    html.div("verb",
             [&] { html.text(to_string(factor)).element("small", {}, join(asides, ", ")); });
    html.div("opening", [&] {
      html.div(is_cut ? "boxes cut" : "boxes", [&] {
        for (std::int64_t box = 0; box < boxes; ++box) html.element("i", {});
      });
      if (!inner.factors.empty()) html.div("funnel", "");
    });
  });
}

std::vector<Factor> factors_of(const FactoredShape& shape) {
  std::vector<Factor> factors;
  for (const Product& axis : shape)
    factors.insert(factors.end(), axis.factors.begin(), axis.factors.end());
  return factors;
}

void draw_layout(Html& html, const ExpectedTensor& tensor, const std::vector<std::string>& names) {
  const std::vector<Factor> factors = factors_of(tensor.shape);
  const std::string caption = fmt::format(
      "It must be {}{}, for {}. Each row opens one box of the row above, in the shape's order.",
      to_string(sizes_of(tensor.shape)), tensor.dtype.empty() ? "" : ' ' + tensor.dtype,
      numbered("layer", tensor.layers));
  html.figure("card layout", "Layout of " + listed(names), caption, [&] {
    for (auto factor = factors.begin(); factor != factors.end(); ++factor)
      draw_level(html, *factor, Product{{factor + 1, factors.end()}});
  });
}

}  // namespace

void draw_layers(Html& html, const Model& model) {
  if (model.layers.empty()) return;
  const std::vector<std::vector<std::int64_t>> groups = alike_layers(model);
  // A second sort of layer within one kind, with other heads say, is hatched.
  std::vector<std::string> classes(model.layers.size());
  std::set<LayerKind> kinds;
  for (const auto& group : groups) {
    const LayerKind kind = model.layers[group[0]].kind;
    const std::string name =
        fmt::format("{}{}", to_string(kind), kinds.insert(kind).second ? "" : " other");
    for (const std::int64_t layer : group) classes[layer] = name;
  }
  const std::string caption =
      fmt::format("{} of {}, and what each stores.", counted(std::ssize(model.layers), "layer"),
                  model.architecture.empty() ? "the model" : model.architecture);
  html.figure("card layers", "Layers", caption, [&] {
    html.div("strip", [&] {
      for (std::size_t layer = 0; layer < classes.size(); ++layer) {
        html.element("i",
                     {{"class", classes[layer]},
                      {"title", std::string(to_string(model.layers[layer].kind))}},
                     std::to_string(layer));
      }
    });
    html.div("legend", [&] {
      for (const auto& group : groups) {
        const Layer& layer = model.layers[group[0]];
        html.legend_item(
            classes[group[0]],
            fmt::format("{} {}: {}", group.size(), to_string(layer.kind), storage_text(layer)));
      }
    });
  });
}

void draw_layouts(Html& html, const Report& report) {
  // Keys and values of one layout share a picture. A table of page ids has too few axes for one.
  std::vector<std::pair<const ExpectedTensor*, std::vector<std::string>>> layouts;
  for (const ExpectedTensor& tensor : report.tensors) {
    if (factors_of(tensor.shape).size() < 3) continue;
    const auto same = std::find_if(layouts.begin(), layouts.end(), [&](const auto& layout) {
      const ExpectedTensor& other = *layout.first;
      return to_string(other.shape) == to_string(tensor.shape) && other.dtype == tensor.dtype &&
             other.layers == tensor.layers;
    });
    if (same != layouts.end()) {
      same->second.push_back(tensor.name);
    } else if (layouts.size() < most_layouts) {
      layouts.push_back({&tensor, {tensor.name}});
    }
  }
  for (const auto& [tensor, names] : layouts) draw_layout(html, *tensor, names);
}

}  // namespace kvcontract
