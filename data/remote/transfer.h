#pragma once

#include <filesystem>
#include <functional>

#include "data/remote/http.h"

// What takes several requests: retries, downloads that resume, and work side by side.
namespace trainyard::remote {

constexpr int kAttempts = 5;

struct Retries {
  int attempts = kAttempts;
  bool are_told = true;
  const Watch* watch = nullptr;
  // An attempt that has made headway does not count, so that a large file gets over a bad link.
  std::function<bool()> made_headway;
};

// Calls `work` again after a NetworkFailure, with growing pauses.
void with_retries(const Retries& retries, const std::function<void()>& work);
Response send_with_retries(const Request& request, int attempts = kAttempts);

using BytesDone = std::function<void(std::int64_t done)>;

struct Download {
  // One request for the bytes from `from` on, which throws unless it has succeeded.
  std::function<void(std::int64_t from, const BodySink& sink)> fetch;
  std::int64_t bytes = -1;  // if that is not known, each attempt starts from the beginning
  std::function<bool()> is_intact;
  BytesDone progress;
};

// Goes on from what `partial` holds, and syncs it.
void download_into(const std::filesystem::path& partial, const Download& download);

// Calls `work` with each index, on up to so many threads. The first error ends them, and is thrown.
void side_by_side(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work);

}  // namespace trainyard::remote
