#pragma once

namespace trainyard::kernels {

// Whether this build holds code that the current GPU can run.
bool compiled_for_this_gpu();

}  // namespace trainyard::kernels
