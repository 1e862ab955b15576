#pragma once

namespace trainyard::kernels {

// Of the code in this build that the current GPU runs, such as 80 for sm_80; 0 if there is none.
int capability_compiled_for();

}  // namespace trainyard::kernels
