#pragma once

namespace trainyard::kernels::hopper {

// Whether the current GPU is a Hopper, and this build has the kernels for it. With the variable
// TRAINYARD_NO_HOPPER_KERNELS set it is false, which lets a Hopper test what other cards run.
bool available();

}  // namespace trainyard::kernels::hopper
