#include "language/addressing.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

enum class Half { key, value };

struct StridedTerm {
  const AxisTerm* term;
  std::int64_t size = 0;
  std::int64_t stride = 0;
};

class CacheTensor {
 public:
  CacheTensor(Scope& scope, const Tensor& tensor, const Form& form) : scope_(scope) {
    buffer_.name = tensor.name;
    const std::vector<const Form*> orders = possible_forms(scope, tensor.orders);
    for (const auto& axis : (orders.empty() ? form : *orders.back()).axes) {
      std::int64_t& extent = buffer_.shape.emplace_back(1);
      for (const AxisTerm& term : axis) {
        const Size size = factor_of(scope, term).size;
        if (!size) refuse_term(term, "has no known size");
        terms_.push_back({&term, *size});
        extent *= *size;
      }
    }
    std::int64_t stride = 1;
    std::for_each(terms_.rbegin(), terms_.rend(), [&](StridedTerm& term) {
      term.stride = stride;
      stride *= term.size;
    });
  }

  const CacheBuffer& buffer() const { return buffer_; }

  bool holds_values() const {
    return std::any_of(terms_.begin(), terms_.end(), [&](const StridedTerm& item) {
      return (role_of(item.term->names[0]) == "kv" && item.size > 1) ||
             role_of(item.term->names.back()) == "value_channel";
    });
  }

  // Fills in that half's address, and the sizes that this tensor shows.
  void address(Half half, CacheLayout& layout) const {
    CacheAddress& address = half == Half::key ? layout.key : layout.value;
    std::int64_t& channels = half == Half::key ? layout.key_length : layout.value_length;
    for (const auto& [term, size, stride] : terms_) {
      const std::string role = role_of(term->names[0]);
      if (role.ends_with("channel")) {
        channels = address_channels({term, size, stride}, half, address);
      } else if (term->kind != AxisTerm::Kind::whole) {
        refuse_term(*term, "is split or joined, which only channels can be in a kernel's cache");
      } else if (role == "block") {
        address.block_stride = stride;
        layout.num_blocks = size;
      } else if (role == "slot") {
        address.slot_stride = stride;
        layout.block_size = size;
      } else if (role == "kv_head") {
        address.kv_head_stride = stride;
        layout.kv_heads = size;
      } else if (role == "kv" && half == Half::value && size > 1) {
        address.offset += stride;
      } else if (role == "layer") {
        const auto position = whole_number(scope_.get("layer_position"));
        if (!position || *position >= size) refuse_term(*term, "has no place for this layer");
        address.offset += *position * stride;
        layout.layer_position = *position;
      }
    }
  }

 private:
  [[noreturn]] void refuse_term(const AxisTerm& term, std::string_view cause) const {
    throw InputError(term.origin,
                     fmt::format("the axis `{}` of `{}` {}", term.text, buffer_.name, cause));
  }

  std::string role_of(const std::string& name) const {
    const auto axis = scope_.contract().axes.find(name);
    return axis == scope_.contract().axes.end() ? "" : axis->second.role;
  }

  // Returns how many channels the half has.
  std::int64_t address_channels(const StridedTerm& item, Half half, CacheAddress& address) const {
    const AxisTerm& term = *item.term;
    const std::int64_t first_part = *axis_size(scope_, term.names[0]);
    if (term.kind == AxisTerm::Kind::outer) {
      address.channel_run_stride = item.stride;
      if (item.size * *axis_size(scope_, term.names[1]) != first_part) {
        refuse_term(term, "does not divide evenly");
      }
      return first_part;
    }
    address.channel_stride = item.stride;
    address.channel_run = std::max<std::int64_t>(item.size, 1);
    if (term.kind == AxisTerm::Kind::inner) return first_part;
    if (term.kind == AxisTerm::Kind::whole || role_of(term.names.back()) != "value_channel") {
      return item.size;
    }
    const std::int64_t value_part = *axis_size(scope_, term.names.back());
    if (half == Half::key) return item.size - value_part;
    address.offset += (item.size - value_part) * item.stride;
    return value_part;
  }

  Scope& scope_;
  CacheBuffer buffer_;
  std::vector<StridedTerm> terms_;
};

std::optional<CacheTensor> find_cache_tensor(Scope& scope, std::string_view name) {
  const Tensor* tensor = scope.contract().find_tensor(name);
  if (tensor == nullptr) return std::nullopt;
  const std::vector<const Form*> forms = possible_forms(scope, tensor->forms);
  if (forms.empty()) return std::nullopt;
  const Size elements = element_count(sizes_of(shape_of(scope, *forms.back())));
  if (elements == 0) return std::nullopt;
  return CacheTensor(scope, *tensor, *forms.back());
}

}  // namespace

CacheLayout cache_layout(Scope& scope) {
  const auto fused = find_cache_tensor(scope, "cache");
  const auto keys = fused ? fused : find_cache_tensor(scope, "key_cache");
  if (!keys) {
    throw InputError({.rule = scope.contract().name},
                     "there is no `cache` or `key_cache` to address");
  }
  CacheLayout layout{.buffers = {keys->buffer()}, .num_blocks = 1, .block_size = 1, .kv_heads = 1};
  keys->address(Half::key, layout);
  if (const auto values = fused ? std::nullopt : find_cache_tensor(scope, "value_cache")) {
    layout.buffers.push_back(values->buffer());
    layout.value.buffer = 1;
    values->address(Half::value, layout);
  } else if (keys->holds_values()) {
    keys->address(Half::value, layout);
  } else {
    layout.value = layout.key;
    layout.value_length = whole_number(scope.get("kv_lora_rank")).value_or(layout.key_length);
  }
  return layout;
}

}  // namespace kvcontract
