#pragma once

#include <cstdint>
#include <random>
#include <vector>

// The tree-structured Parzen estimator (Bergstra et al., 2011), over all dimensions jointly.
namespace trainyard::sweep::tpe {

// Until there are so many points, the next one is drawn at random.
constexpr std::size_t kRandomPoints = 10;

struct Dimension {
  std::size_t levels = 0;  // equal cells, of which the centres count; 0 for a continuous one
  bool is_ordered = true;  // whether neighbouring levels are alike
};

using Position = std::vector<double>;  // from 0 to below 1 in each dimension

struct History {
  std::vector<Position> ranked;  // those with a score, the best first; at least one
  // Those that have failed, and those still running, from which parallel trials should keep away.
  std::vector<Position> others;
};

// Drawn near the best points. The most promising is first: the one that the best points explain
// best, compared with all the rest.
std::vector<Position> candidates(const std::vector<Dimension>& dimensions, const History& history,
                                 std::mt19937_64& random);

}  // namespace trainyard::sweep::tpe
