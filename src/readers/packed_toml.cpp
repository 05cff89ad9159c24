#include "readers/packed_toml.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory_resource>
#include <mutex>
#include <span>
#include <utility>

#include "core/text.h"

namespace kvcontract {
namespace {

// The heads of a map's members or a list's items lie together, with their names after them, so that
// one is found without a look at the others' contents.
struct PackedHead {
  std::uint32_t type = 0;
  std::uint32_t contents_start = 0;  // in the packed bytes
  std::uint32_t size = 0;            // in bytes of a text, or else in heads
  std::uint32_t name_start = 0;
  std::uint32_t name_bytes = 0;
  std::uint32_t line = 0;
  std::uint32_t line_start = 0;  // in the text
  std::uint32_t line_bytes = 0;
  std::uint32_t first_byte = 0;
  std::uint32_t byte_count = 0;
};

std::uint32_t narrow(auto number) { return static_cast<std::uint32_t>(number); }

class Packer {
 public:
  using Member = std::pair<std::string_view, const Value*>;

  explicit Packer(std::string_view text) : text_(text), lines_(split(text, '\n')) {}

  void add(const std::vector<Member>& members) {
    std::size_t head_start = bytes.size();
    bytes.resize(bytes.size() + members.size() * sizeof(PackedHead));
    std::size_t name_start = bytes.size();
    for (const auto& [name, value] : members) bytes += name;
    for (const auto& [name, value] : members) {
      const TextSpan& span = *value->origin()->span;
      const std::uint32_t contents_start = narrow(bytes.size());
      const PackedHead head{narrow(value->type()),
                            contents_start,
                            narrow(add_contents(*value)),
                            narrow(name_start),
                            narrow(name.size()),
                            narrow(span.line),
                            narrow(lines_[span.line - 1].data() - text_.data()),
                            narrow(span.line_text->size()),
                            narrow(span.first_byte),
                            narrow(span.byte_count)};
      std::memcpy(&bytes[head_start], &head, sizeof head);
      head_start += sizeof head;
      name_start += name.size();
    }
  }

  std::string bytes;

 private:
  // Returns their size.
  std::size_t add_contents(const Value& value) {
    if (value.is(Value::Type::boolean)) put(value.boolean());
    if (value.is(Value::Type::integer)) put(value.integer());
    if (value.is(Value::Type::real)) put(value.real());
    if (value.is(Value::Type::text)) {
      bytes += value.text();
      return value.text().size();
    }
    std::vector<Member> members;
    if (value.is(Value::Type::list)) {
      for (const Value& item : value.list()) members.emplace_back("", &item);
    }
    if (value.is(Value::Type::map)) {
      for (const auto& [name, member] : value.map()) members.emplace_back(name, &member);
    }
    add(members);
    return members.size();
  }

  template <class Plain>
  void put(const Plain& plain) {
    bytes.resize(bytes.size() + sizeof plain);
    std::memcpy(&bytes[bytes.size() - sizeof plain], &plain, sizeof plain);
  }

  std::string_view text_;
  std::vector<std::string_view> lines_;
};

struct PackedFile {
  std::string_view bytes;
  std::string_view text;
  std::string_view name;

  template <class Plain>
  Plain plain_at(std::size_t start) const {
    Plain plain{};
    std::memcpy(&plain, &bytes[start], sizeof plain);
    return plain;
  }
};

// What is unpacked from any file. It is never freed, which would take half as long as to make it.
struct Unpacked {
  std::mutex mutex;  // held while a part is made
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::polymorphic_allocator<> allocator{&memory};
};

Unpacked& unpacked() {
  static auto* const all = new Unpacked;  // NOLINT(cppcoreguidelines-owning-memory)
  return *all;
}

template <class Part>
const Part* keep(Part&& part) {
  return unpacked().allocator.new_object<Part>(std::forward<Part>(part));
}

class PackedValue final : public DeferredValue {
 public:
  PackedValue(const PackedFile& file, std::size_t head_start, const PackedValue* parent)
      : file_(file), head_start_(head_start), parent_(parent), value_(make_value()) {}

  const Value& value() const { return value_; }

  const Origin& origin() const override {
    return *once(origin_, [&] { return keep(make_origin()); });
  }

  WrittenAt written_at() const override { return {file_.name, head().line, head().first_byte}; }

  const void* contents() const override {
    if (const void* made = contents_.load(std::memory_order_acquire)) return made;
    const std::span<const PackedValue> members =
        value_.is_container() ? this->members() : Members();
    return once(contents_, [&] { return make_contents(members); });
  }

  const Value* member(std::string_view key) const override {
    const Members all = members();
    const auto found = std::ranges::lower_bound(all, key, NameOrder(), &PackedValue::name);
    return found != all.end() && found->name() == key ? &found->value_ : nullptr;
  }

  void for_each_member(const MemberVisitor& visit) const override {
    for (const PackedValue& each : members()) visit(each.name(), each.value_);
  }

 private:
  using Members = std::span<const PackedValue>;

  template <class Part, class Make>
  static const Part* once(std::atomic<const Part*>& part, const Make& make) {
    if (const Part* made = part.load(std::memory_order_acquire)) return made;
    const std::scoped_lock lock(unpacked().mutex);
    if (part == nullptr) part.store(make(), std::memory_order_release);
    return part;
  }

  PackedHead head() const { return file_.plain_at<PackedHead>(head_start_); }
  // Empty for an item of a list.
  std::string_view name() const { return file_.bytes.substr(head().name_start, head().name_bytes); }

  std::string key() const {
    std::string path = parent_ != nullptr ? parent_->key() : "";
    return std::move(path.append(path.empty() || name().empty() ? "" : ".").append(name()));
  }

  Members members() const {
    const PackedHead own = head();
    const auto make = [&] {
      auto* const all = unpacked().allocator.allocate_object<PackedValue>(own.size);
      for (std::size_t at = 0; at < own.size; ++at)
        std::construct_at(all + at, file_, own.contents_start + at * sizeof own, this);
      return all;
    };
    return {once(members_, make), own.size};
  }

  Value make_value() const {
    const auto type = static_cast<Value::Type>(head().type);
    const std::size_t start = head().contents_start;
    if (type == Value::Type::boolean)
      return Value(file_.plain_at<bool>(start)).from_deferred(*this);
    if (type == Value::Type::real) return Value(file_.plain_at<double>(start)).from_deferred(*this);
    if (type == Value::Type::integer)
      return Value(file_.plain_at<std::int64_t>(start)).from_deferred(*this);
    return Value::deferred(type, *this);
  }

  Origin make_origin() const {
    const PackedHead own = head();
    auto line =
        std::make_shared<const std::string>(file_.text.substr(own.line_start, own.line_bytes));
    return {.file = std::string(file_.name),
            .key = key(),
            .span = TextSpan{std::move(line), own.line, own.first_byte, own.byte_count}};
  }

  const void* make_contents(Members members) const {
    if (value_.is(Value::Type::text))
      return keep(std::string(file_.bytes.substr(head().contents_start, head().size)));
    if (value_.is(Value::Type::list)) {
      Value::List items;
      items.reserve(members.size());
      for (const PackedValue& item : members) items.push_back(item.value_);
      return keep(std::move(items));
    }
    Value::Map by_name;
    for (const PackedValue& each : members)
      by_name.emplace_hint(by_name.end(), each.name(), each.value_);
    return keep(std::move(by_name));
  }

  const PackedFile& file_;
  std::size_t head_start_;
  const PackedValue* parent_;
  Value value_;
  mutable std::atomic<const Origin*> origin_ = nullptr;
  mutable std::atomic<const void*> contents_ = nullptr;
  mutable std::atomic<const PackedValue*> members_ = nullptr;
};

}  // namespace

std::string pack_toml(const Value& root, std::string_view text) {
  Packer packer(text);
  packer.add({{"", &root}});
  return std::move(packer.bytes);
}

Value unpack_toml(std::string_view packed, std::string_view text, std::string_view file) {
  const std::scoped_lock lock(unpacked().mutex);
  const PackedFile& kept = *keep(PackedFile{packed, text, file});
  return unpacked().allocator.new_object<PackedValue>(kept, 0, nullptr)->value();
}

}  // namespace kvcontract
