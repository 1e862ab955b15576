#include "data/shards/example_tally.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "data/text/plural.h"

namespace trainyard::data {

void ExampleWarnings::add(const std::string& kind, const std::string& origin) {
  constexpr std::size_t kMostKinds = 20;  // they hold the names of users' keys
  const bool has_room = counts_.size() < kMostKinds || counts_.contains(kind);
  auto& [count, first] = counts_[has_room ? kind : "the chat template leaves out further things"];
  if (count++ == 0) first = origin;
}

void ExampleWarnings::add_skipped(const std::string& error) {
  if (skipped_++ == 0) first_skipped_ = error;
}

std::vector<std::string> ExampleWarnings::lines() const {
  const auto in_all = [](std::int64_t count) { return counted(count, "example") + " in all"; };
  std::vector<std::string> all;
  all.reserve(counts_.size() + 1);
  for (const auto& [kind, seen] : counts_)
    all.push_back(fmt::format("{}: {} ({})", seen.second, kind, in_all(seen.first)));
  if (skipped_ > 0)
    all.push_back(fmt::format("{} (skipped: {})", first_skipped_, in_all(skipped_)));
  return all;
}

void to_json(nlohmann::json& fields, const ExampleWarnings& warnings) {
  fields = {{"kinds", warnings.counts_},
            {"skipped", warnings.skipped_},
            {"first_skipped", warnings.first_skipped_}};
}

void from_json(const nlohmann::json& fields, ExampleWarnings& warnings) {
  fields.at("kinds").get_to(warnings.counts_);
  fields.at("skipped").get_to(warnings.skipped_);
  fields.at("first_skipped").get_to(warnings.first_skipped_);
}

// The last token is only a target, so it needs no place in the context.
nlohmann::json ExampleTally::describe(std::int64_t context) const {
  std::vector<std::int64_t> sorted = lengths;
  std::ranges::sort(sorted);
  const auto percentile = [&](std::size_t percent) {
    return sorted.at((((sorted.size() * percent) + 99) / 100) - 1);
  };
  const std::int64_t tokens = std::reduce(sorted.begin(), sorted.end());
  return {
      {"length", {{"median", percentile(50)}, {"p95", percentile(95)}, {"longest", sorted.back()}}},
      {"trained_share", static_cast<double>(targets) / static_cast<double>(tokens)},
      {"cut_short", sorted.end() - std::ranges::upper_bound(sorted, context + 1)}};
}

}  // namespace trainyard::data
