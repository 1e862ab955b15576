#pragma once

#include <cstdint>
#include <vector>

// One-sided tests of "it has got worse". Each gives the chance that two equally good models would
// look at least so different.
namespace trainyard::nightly {

// McNemar's exact test, from the items that only one of the two got right.
double p_of_flips(std::int64_t lost, std::int64_t gained);

// Student's paired t-test, from how much worse each item has got. It needs at least two.
double p_of_losses(const std::vector<double>& losses);

}  // namespace trainyard::nightly
