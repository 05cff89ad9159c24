#include "launch/yaml_tree.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>

#include "core/text.h"
#include "launch/limits.h"
#include "readers/yaml.h"

namespace kvcontract {
namespace {

// Where each byte of a scalar stands in the text, from `at` on, whatever quotes and folds it.
PlacedText aligned(const std::string& scalar, const PlacedText& text, std::size_t at) {
  const std::string& all = text.str();
  const auto is_space = [](char byte) { return byte == ' ' || byte == '\t' || byte == '\n'; };
  while (text[at] == '&' || text[at] == '!')
    at = all.find_first_not_of(" \t\n", all.find_first_of(" \t\n", at));
  const char style = text[at];
  if (style == '|' || style == '>') at = all.find('\n', at);
  if (style == '|' || style == '>' || style == '"' || style == '\'') at += at < all.size() ? 1 : 0;
  PlacedText placed;
  for (const char byte : scalar) {
    while (!is_space(byte) &&
           (is_space(text[at]) || (style == '"' && text[at] == '\\' && text[at + 1] == '\n')))
      ++at;
    const bool is_escape =
        (style == '"' && text[at] == '\\') || (style == '\'' && text[at] == style);
    if (is_escape) ++at;
    const bool is_here = is_escape || text[at] == byte || (is_space(byte) && is_space(text[at]));
    placed.append(byte, text, is_here ? at : PlacedText::npos);
    if (is_here && at < all.size()) ++at;
  }
  return placed;
}

Origin place_near(const PlacedText& text, std::size_t at, const LaunchReading& reading) {
  const Origin place = text.sub(std::min(at, text.size() - 1), 1).place();
  return place.file.empty() ? Origin{.file = reading.path} : place;
}

YamlNode tree_of(const YAML::Node& node, const PlacedText& text, LaunchReading& reading,
                 std::uint64_t depth) {
  const auto at = static_cast<std::size_t>(std::max(node.Mark().pos, 0));
  if (depth > limits::nesting)
    throw InputError(place_near(text, at, reading), "this is nested too deeply");
  reading.spend(node.IsScalar() ? node.Scalar().size() : 0);
  if (node.IsScalar())
    return {YamlNode::Kind::scalar, aligned(node.Scalar(), text, at), node.Tag() == "?"};
  YamlNode tree;
  if (node.IsSequence()) {
    tree.kind = YamlNode::Kind::list;
    for (const YAML::Node& item : node)
      tree.items.push_back(tree_of(item, text, reading, depth + 1));
  }
  if (!node.IsMap()) return tree;
  tree.kind = YamlNode::Kind::map;
  std::vector<YamlNode> bases;
  std::map<std::string, std::size_t> positions;
  for (const auto& member : node) {
    YamlNode value = tree_of(member.second, text, reading, depth + 1);
    value.key = member.first.Scalar().substr(0, limits::name_bytes);
    reading.spend(value.key.size());
    if (value.key == "<<") {
      bases = value.kind == YamlNode::Kind::list ? std::move(value.items) : std::vector{value};
    } else if (const auto [earlier, added] = positions.emplace(value.key, tree.items.size());
               added) {
      tree.items.push_back(std::move(value));
    } else {
      tree.items[earlier->second] = std::move(value);
    }
  }
  for (YamlNode& base : bases) {
    for (YamlNode& member : base.items) {
      if (positions.emplace(member.key, 0).second) tree.items.push_back(std::move(member));
    }
  }
  return tree;
}

// An expression of a template becomes a gap, and a line that holds nothing else is left out.
PlacedText without_templates(const PlacedText& text, PlacedText& directive,
                             LaunchReading& reading) {
  const std::string& all = text.str();
  PlacedText plain;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = all.find('{', at)) != PlacedText::npos; ++at) {
    if (text[at + 1] != '{' && text[at + 1] != '%') continue;
    const std::size_t close = all.find(text[at + 1] == '{' ? "}}" : "%}", at);
    if (close == PlacedText::npos) break;
    const PlacedText action = text.sub(at, close + 2 - at);
    const std::size_t before = at == 0 ? PlacedText::npos : all.find_last_not_of(" \t", at - 1);
    const std::size_t after = all.find_first_not_of(" \t", close + 2);
    plain += text.sub(done, at - done);
    if ((before == PlacedText::npos || all[before] == '\n') &&
        (after == PlacedText::npos || all[after] == '\n')) {
      if (directive.empty()) directive = action;
    } else {
      plain += reading.gap(
          {{"the template", "a template has not been rendered; check what `helm template` prints",
            action.place()}});
    }
    done = close + 2;
    at = close + 1;
  }
  return done == 0 ? text : plain += text.sub(done);
}

// The definition of a resource starts nothing, and may take megabytes.
bool defines_resource(std::string_view document) {
  const std::size_t at = document.find("\nkind");
  return at != document.npos && !document.starts_with("kind") && at == document.rfind("\nkind") &&
         document.substr(at).starts_with("\nkind: CustomResourceDefinition\n");
}

YamlDocument parse_document(const PlacedText& whole, LaunchReading& reading) {
  YamlDocument document;
  const auto has = [&](std::string_view part) {
    return whole.str().find(part) != PlacedText::npos;
  };
  // The braces in a ConfigMap are more likely those of a chat template that it holds.
  const bool is_data =
      has("kind: ConfigMap") && !has(".Values") && !has(".Release") && !has("{ include");
  const PlacedText text = is_data ? whole : without_templates(whole, document.directive, reading);
  // yaml-cpp guesses another encoding from a NUL, or skips a mark of byte order, and its places
  // then count other bytes.
  if (const std::size_t at = text.str().find('\0'); at != PlacedText::npos)
    throw InputError(place_near(text, at, reading), "not valid YAML: it holds a NUL");
  try {
    document.root =
        std::make_shared<const YamlNode>(tree_of(YAML::Load(text.str()), text, reading, 0));
  } catch (const YAML::Exception& error) {
    if (!document.directive.empty()) {
      throw InputError(document.directive.place(),
                       "this is a template; check what `helm template` prints");
    }
    throw InputError(place_near(text, std::max(error.mark.pos, 0), reading),
                     "not valid YAML: " + error.msg);
  }
  return document;
}

Value value_of(const YamlNode& node, const std::string& key, const Origin& parent) {
  Origin place = node.text.empty() ? parent : node.text.place();
  place.key = key;
  if (node.text.gap() != nullptr) return Value::unknown().from(place);
  if (node.kind == YamlNode::Kind::scalar)
    return (node.is_plain ? plain_scalar(node.text.str()) : Value(node.text.str())).from(place);
  Value::List items;
  Value::Map members;
  for (const YamlNode& item : node.items) {
    const std::string path = key.empty() ? item.key : fmt::format("{:.200}.{}", key, item.key);
    if (node.kind == YamlNode::Kind::list) items.push_back(value_of(item, key, place));
    if (node.kind == YamlNode::Kind::map) members[item.key] = value_of(item, path, place);
  }
  return (!node                               ? Value::null()
          : node.kind == YamlNode::Kind::list ? Value(items)
                                              : Value(members))
      .from(place);
}

}  // namespace

const YamlNode& YamlNode::operator[](std::string_view wanted) const {
  static const YamlNode absent;
  const auto found = std::ranges::find(items, wanted, &YamlNode::key);
  return kind == Kind::map && found != items.end() ? *found : absent;
}

std::vector<YamlDocument> parse_yaml_stream(const PlacedText& text, LaunchReading& reading) {
  // YAML::LoadAll never ends on some malformed texts.
  const std::string& all = text.str();
  std::vector<YamlDocument> documents;
  for (std::size_t first = 0, end = 0; first < all.size(); first = end + 1) {
    end = all.find("\n---", first);
    while (end != all.npos && end + 4 < all.size() &&
           std::isspace(static_cast<unsigned char>(all[end + 4])) == 0)
      end = all.find("\n---", end + 1);
    end = std::min(end, all.size());
    if (defines_resource(std::string_view(all).substr(first, end + 1 - first))) continue;
    documents.push_back(parse_document(text.sub(first, end + 1 - first), reading));
  }
  return documents;
}

YamlNode patched(YamlNode base, const YamlNode& patch, LaunchReading& reading) {
  const bool is_map = patch.kind == YamlNode::Kind::map;
  const auto name_of = [&](const YamlNode& item) -> const std::string& {
    return is_map ? item.key : item["name"].text.str();
  };
  if (!patch) return base;
  if (base.kind != patch.kind || (!is_map && (patch.items.empty() || !patch.items[0]["name"])))
    return patch;
  for (const YamlNode& item : patch.items) {
    reading.spend(base.items.size());
    const auto same = std::ranges::find(base.items, name_of(item), name_of);
    if (same == base.items.end()) {
      base.items.push_back(item);
    } else {
      *same = patched(std::move(*same), item, reading);
    }
  }
  return base;
}

Document settings_document(const PlacedText& text, const std::string& name,
                           LaunchReading& reading) {
  Document document{.path = name, .format = "yaml"};
  try {
    const YamlDocument parsed = parse_document(text, reading);
    if (parsed.root->kind == YamlNode::Kind::map && parsed.directive.empty())
      document.keys = value_of(*parsed.root, "", {.file = text.place().file});
  } catch (const InputError&) {
    return document;  // it may be a chat template, say
  }
  return document;
}

}  // namespace kvcontract
