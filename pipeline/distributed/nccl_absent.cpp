#include <stdexcept>

#include "pipeline/distributed/backends.h"

namespace trainyard::distributed {

BackendPointer connect_nccl(const StorePointer&, const Membership&, bool) {
  throw std::logic_error("this build has no NCCL");
}

}  // namespace trainyard::distributed
