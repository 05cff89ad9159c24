#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "check/compare.h"
#include "check/fit.h"
#include "check/manifest.h"
#include "core/checked.h"
#include "core/quantity.h"
#include "core/text.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

// A weight as it is stored: whole, or as shards of which the axis is not recorded.
struct Pieces {
  std::vector<const Weight*> weights;
  bool sharded = false;
};

Pieces find_pieces(const StoredWeights& stored, std::string name, const Packing& packing) {
  if (!packing.suffix.empty()) name += '.' + packing.suffix;
  if (const Weight* whole = stored.find(name)) return {{whole}};
  if (packing.shard_suffix.empty()) return {};
  Pieces pieces{.sharded = true};
  while (const Weight* shard = stored.find(
             fmt::format("{}.{}.{}", name, packing.shard_suffix, pieces.weights.size()))) {
    pieces.weights.push_back(shard);
  }
  return pieces;
}

std::vector<Shape> joined_shapes(const Pieces& pieces, bool may_be_copies) {
  const Shape& first = pieces.weights[0]->shape;
  if (!pieces.sharded) return {first};
  std::vector<Shape> shapes;
  for (std::size_t axis = 0; axis < first.size(); ++axis) {
    Size& size = shapes.emplace_back(first)[axis] = 0;
    for (const Weight* piece : pieces.weights) {
      const Size part = axis < piece->shape.size() ? piece->shape[axis] : Size();
      size = size && part ? checked_add(*size, *part) : Size();
    }
  }
  if (may_be_copies || first.size() < 2) shapes.push_back(first);
  return shapes;
}

class WeightComparer {
 public:
  WeightComparer(Scope& scope, const StoredWeights& stored, const LayerSample& sample,
                 bool may_infer, Comparisons& out)
      : scope_(scope),
        stored_(stored),
        sample_(sample),
        may_infer_(may_infer),
        out_(out),
        path_(stored.document->path) {}

  void compare() {
    for (const Tensor& tensor : scope_.contract().outer_weights) {
      scope_.in_case({}, [&] { compare_weight(tensor, stored_.outer_prefix, true); });
    }
    const Size layer_count = whole_number(scope_.get("block_count"));
    if (layer_count && is_whole()) compare_layer_count();
    for (const auto& [layer, first_weight] : stored_.layers) {
      if (layer_count && layer >= *layer_count) break;
      if (!sample_.empty() && !sample_.contains(layer)) continue;
      scope_.in_case({}, [&, index = layer] { compare_layer(index); });
    }
    if (is_whole()) compare_presence();
  }

  void compare_count() { compare_layer_count(); }

 private:
  // Which layers of one kind have a weight, and which lack it.
  struct Presence {
    bool seen = false;
    std::vector<std::int64_t> lacking;
  };

  bool is_whole() const { return stored_.document->other_parts.empty(); }

  void compare_layer_count() {
    const Evaluation::Tracer trace(scope_.evaluation());
    const std::int64_t stated = scope_.get("block_count").integer();
    const std::int64_t extra =
        std::clamp<std::int64_t>(whole_number(scope_.get("extra_layers")).value_or(0), 0, stated);
    const auto& [last_layer, last_weight] = *stored_.layers.rbegin();
    const std::int64_t count = last_layer + 1;
    const auto mismatch = [&, origin = last_weight->origin](Finding finding) {
      finding.labels = {{origin, "this is of the last layer"}};
      return Mismatch{
          .finding = finding, .computed = stated + extra, .found = count, .trace = trace};
    };

    out_.add(Comparison::Kind::weight, {"layer-count", path_});
    if (count < stated || count > stated + extra) {
      out_.all.back().mismatch = mismatch(
          {.rule = "layer-count",
           .message = fmt::format(
               "{} has weights for {}, where {} stated", path_, counted(count, "layer"),
               extra == 0 ? fmt::format("{} are", stated)
                          : fmt::format("{} and {} for multi-token prediction are", stated, extra)),
           .expected = stated + extra,
           .actual = count});
    } else if (count < stated + extra) {
      out_.add(
          Comparison::Kind::other, {"prediction-layers", path_},
          mismatch({.rule = "prediction-layers",
                    .severity = Severity::warning,
                    .message = fmt::format("{} lacks {} declared for multi-token prediction", path_,
                                           counted(stated + extra - count, "layer")),
                    .notes = {"the model runs without them, but cannot speculate with them"}}));
    }

    std::vector<std::int64_t> gaps;
    for (std::int64_t layer = 0; layer < std::min(count, stated); ++layer) {
      if (!stored_.layers.contains(layer)) gaps.push_back(layer);
    }
    if (!gaps.empty())
      add_missing(fmt::format("{} has no weights for {}", path_, numbered("layer", gaps)), "");
  }

  void add_missing(const std::string& message, const std::string& part) {
    out_.add(Comparison::Kind::other, {"missing-weight", path_},
             Mismatch{.finding = {.rule = "missing-weight",
                                  .message = message,
                                  .labels = {{{.file = path_}, ""}}}});
    out_.all.back().part = part;
  }

  void compare_layer(std::int64_t layer) {
    const Evaluation::Bound bound(scope_.evaluation(), "layer", layer);
    const std::string kind_name = scope_.get("layer_kind").plain();
    if (!attends(parse_layer_kind(kind_name).value_or(LayerKind::full))) return;
    const std::string prefix = fmt::format("{}{}.", stored_.layer_prefix, layer);
    for (const Tensor& tensor : scope_.contract().layer_weights) {
      if (possible_forms(scope_, tensor.forms).empty()) continue;
      Presence& presence = presence_[{tensor.name, kind_name}];
      if (compare_weight(tensor, prefix, false)) {
        presence.seen = true;
      } else {
        presence.lacking.push_back(layer);
      }
    }
  }

  void compare_presence() {
    for (const auto& [which, presence] : presence_) {
      if (!presence.seen || presence.lacking.empty()) continue;
      add_missing(fmt::format("{} has no `{}` in {}, though other {} layers have one", path_,
                              which.first, numbered("layer", presence.lacking),
                              parse_layer_kind(which.second) ? which.second : "such"),
                  which.first + which.second);
    }
  }

  // Returns whether the weight is stored at all.
  bool compare_weight(const Tensor& tensor, const std::string& prefix, bool is_outer) {
    const std::string name = prefix + tensor.name;
    const Weight* any_part = stored_.first_under(name + '.');
    if (any_part == nullptr && (any_part = stored_.find(name)) == nullptr) return false;
    for (const Packing& packing : scope_.contract().packings) {
      const Pieces pieces = find_pieces(stored_, name, packing);
      if (pieces.weights.empty()) continue;
      if (pieces.sharded && !is_whole()) return true;  // its other shards are in a missing file
      const Weight& first_piece = *pieces.weights[0];
      const auto likeness = std::tuple(&tensor, &packing, first_piece.shape, first_piece.dtype);
      if (!pieces.sharded && sound_in_any_layer_.contains(likeness)) return true;
      std::vector<Fit> fits;
      for (const Shape& shape : joined_shapes(pieces, is_outer)) {
        if (auto fit = fit_packed(tensor, packing, stored_value(shape, first_piece))) {
          fits.push_back(std::move(*fit));
        }
      }
      if (fits.empty()) continue;
      record(tensor, packing, pieces, fits);
      if (!pieces.sharded && !may_infer_ && fits[0].holds() && fits[0].trace.indices.empty())
        sound_in_any_layer_.insert(likeness);
      return true;
    }
    if (unpackable_.insert(tensor.name).second)
      out_.leave_packed(fmt::format("{} in {}", tensor.name, path_), *any_part, path_);
    return true;
  }

  std::optional<Fit> fit_packed(const Tensor& tensor, const Packing& packing, const Value& stored) {
    const Evaluation::Tracer trace(scope_.evaluation());
    const Local local{"stored", stored};
    if (scope_.holds(packing.when, &local) != true) return std::nullopt;
    const Value unpacked = scope_.evaluate(packing.unpacked, &local);
    if (!unpacked.is(Value::Type::list)) return std::nullopt;
    Shape shape;
    for (const Value& size : unpacked.list()) shape.push_back(whole_number(size));
    const bool is_count = shape.size() == 1 && stored["shape"].list().size() > 1;
    auto fit =
        fit_shape(scope_, tensor, shape, is_count ? Grouping::all_terms : Grouping::as_written);
    if (fit) fit->trace.add(trace);
    return fit;
  }

  void record(const Tensor& tensor, const Packing& packing, const Pieces& pieces,
              std::vector<Fit>& fits) {
    const Weight& weight = *pieces.weights[0];
    std::stable_sort(fits.begin(), fits.end(),
                     [](const Fit& a, const Fit& b) { return a.misfits() < b.misfits(); });
    const Fit& fit = fits[0];
    const bool is_clear = fits.size() == 1 || fits[1].misfits() > fit.misfits();
    if (may_infer_ && is_clear) infer_from(scope_, fit, weight.origin, out_);

    const auto message = [&] {
      const bool is_repacked = fit.found != weight.shape && !pieces.sharded;
      return fmt::format("`{}` is {}{}, but the hyperparameters make it {}", weight.name,
                         to_string(fit.found),
                         is_repacked ? " when unpacked from " + packing.name : "",
                         to_string(sizes_of(fit.computed)));
    };
    record_fit(scope_, fit, weight.origin,
               {Comparison::Kind::weight,
                {"weight-shape", fmt::format("{} in {}", tensor.name, path_)},
                weight.name},
               {"keys give", "stored", false, message}, nullptr, out_);
  }

  Scope& scope_;
  const StoredWeights& stored_;
  const LayerSample& sample_;
  bool may_infer_;
  Comparisons& out_;
  const std::string& path_;
  std::map<std::pair<std::string, std::string>, Presence> presence_;  // by weight and kind of layer
  std::set<std::string> unpackable_;
  // Most layers are alike, and need not be worked out again.
  std::set<std::tuple<const Tensor*, const Packing*, Shape, std::string>> sound_in_any_layer_;
};

}  // namespace

void compare_layer_count(Scope& scope, const StoredWeights& stored, Comparisons& out) {
  WeightComparer(scope, stored, {}, false, out).compare_count();
}

void compare_weights(Scope& scope, const StoredWeights& stored, const LayerSample& sample,
                     bool may_infer, Comparisons& out) {
  if (may_infer && !scope.get("block_count").is_known() &&
      std::ssize(stored.layers) <= find_quantity("block_count")->most) {
    out.learnt.emplace("block_count", Value(std::int64_t{std::ssize(stored.layers)})
                                          .from(stored.layers.rbegin()->second->origin));
    return;
  }
  WeightComparer(scope, stored, sample, may_infer, out).compare();
}

}  // namespace kvcontract
