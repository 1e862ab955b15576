// ask_and_tell DIMENSIONS SEED: prints a point of the unit cube, reads its score, and so on until
// stdin ends. It lets Python run our TPE on any function.

#include <iostream>
#include <map>
#include <string>

#include "pipeline/sweep/tpe.h"

int main(int count, char** arguments) {
  namespace tpe = trainyard::sweep::tpe;
  if (count != 3) return 2;
  const std::vector<tpe::Dimension> dimensions(std::stoul(arguments[1]));
  std::mt19937_64 random(std::stoul(arguments[2]));
  std::multimap<double, tpe::Position> scored;
  while (true) {
    tpe::History history;
    for (const auto& [score, position] : scored) history.ranked.push_back(position);
    tpe::Position next(dimensions.size());
    for (double& value : next) value = std::uniform_real_distribution()(random);
    if (scored.size() >= tpe::kRandomPoints) next = candidates(dimensions, history, random).front();
    for (const double value : next) std::cout << value << ' ';
    std::cout << '\n' << std::flush;
    double score = 0;
    if (!(std::cin >> score)) return 0;
    scored.emplace(score, next);
  }
}
