#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// sum.total[c] += the sum of x[:, c]
void column_sum(Launch launch, Extent extent, const void* x, ColumnSum sum);

// Adds the first `extent.rows` rows of each scratch to its total.
void add_partial_sums(Launch launch, Extent extent, ColumnSum first, ColumnSum second = {});

}  // namespace trainyard::kernels
