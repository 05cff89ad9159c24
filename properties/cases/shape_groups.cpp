#include "properties/cases/shape_groups.h"

#include <algorithm>

#include "properties/cases/rapidcheck_choices.h"

namespace kvcontract {

Case with_few_tokens(const Space& space, Case test) {
  const Case drawn = test;
  const std::int64_t seq_len = std::min<std::int64_t>(drawn.sequences[0].seq_len, 3);
  test.sequences = {
      {seq_len, std::min(drawn.sequences[0].query_len, std::max<std::int64_t>(seq_len, 1))}};
  return keeps_to(space, test) && why_unrunnable(test, space.layouts).empty() ? test : drawn;
}

std::optional<Case> ShapeGroups::draw(Topic topic, bool large, std::int64_t number,
                                      std::uint64_t stream) const {
  RapidCheckChoices choices(seed_, number, stream);
  topic.property =
      is_attention(topic.operation) ? Property::paged_equals_dense : Property::matches_model;
  return draw_case(space_, topic, choices, large ? 1 : 0).test;
}

const Case* ShapeGroups::of(const Group& group) {
  const auto [latest, added] = latest_.try_emplace({group.large, group.topic.layer_kind});
  auto& [number, shape] = latest->second;
  if (added || number != group.number) {
    number = group.number;
    shape = draw(group.topic, group.large, number, group.large ? 2 : 1);
  }
  return shape ? &*shape : nullptr;
}

std::vector<Case> ShapeGroups::fallback_shapes(const Group& group, const Probe& probe) {
  constexpr std::int64_t most_probes = 2048;
  constexpr std::size_t most_accepted = 16;
  // The survey goes only as far as this group needs, since each shape that it finds is compiled.
  const std::size_t wanted = group.number % most_accepted;
  Survey& survey = surveys_[group.topic.layer_kind];
  while (survey.accepted.size() <= wanted && survey.probes < most_probes) {
    const std::optional<Case> test = draw(group.topic, false, survey.probes++, 3);
    const auto outcome = test ? probe(with_few_tokens(space_, *test)) : Outcome::Kind::declined;
    if (outcome != Outcome::Kind::declined) survey.accepted.push_back(*test);
    if (outcome == Outcome::Kind::violated) survey.probes = most_probes;
  }
  if (survey.accepted.empty()) return {};

  const Case& accepted = survey.accepted[wanted % survey.accepted.size()];
  const Case* own = of(group);
  if (own == nullptr || own->latent != accepted.latent) return {accepted};
  // Most kernels restrict the head size, page size and dtypes, but take any head counts.
  Case blend = accepted;
  blend.query_heads = own->query_heads;
  blend.kv_heads = own->kv_heads;
  return {blend, accepted};
}

}  // namespace kvcontract
