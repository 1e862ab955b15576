#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace trainyard {

// While one exists, SIGTERM, SIGINT and SIGUSR1 ask training to stop where it would have killed
// it. A second SIGINT does kill.
class StopRequest {
 public:
  // The limit counts from the start of the process.
  explicit StopRequest(std::optional<std::chrono::duration<double>> time_limit);
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  // Why to stop, once there is a reason.
  [[nodiscard]] std::optional<std::string> reason() const;

 private:
  std::optional<std::chrono::duration<double>> time_limit_;
};

}  // namespace trainyard
