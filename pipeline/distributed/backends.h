#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "pipeline/distributed/membership.h"

// Each waits for all ranks. nccl.cpp or nccl_absent.cpp implements the second, as CMake chooses.
namespace trainyard::distributed {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;
using StorePointer = c10::intrusive_ptr<c10d::Store>;

BackendPointer connect_gloo(const StorePointer& store, const Membership& member);
BackendPointer connect_nccl(const StorePointer& store, const Membership& member,
                            bool some_gpus_are_shared);

}  // namespace trainyard::distributed
