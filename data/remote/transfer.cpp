#include "data/remote/transfer.h"

#include <spdlog/spdlog.h>

#include <future>
#include <thread>
#include <utility>

#include "data/storage/files.h"

namespace trainyard::remote {

void with_retries(const Retries& retries, const std::function<void()>& work) {
  using namespace std::chrono_literals;
  const auto is_cancelled = [&] { return retries.watch != nullptr && retries.watch->is_cancelled; };
  for (int failures = 0;;) {
    try {
      return work();
    } catch (const NetworkFailure& failure) {
      failures = retries.made_headway && retries.made_headway() ? 1 : failures + 1;
      if (failures >= retries.attempts || is_cancelled()) throw;
      const int seconds = failure.seconds_to_wait;
      spdlog::log(retries.are_told ? spdlog::level::warn : spdlog::level::debug,
                  "{}; trying again{}", failure.what(),
                  seconds > 0 ? fmt::format(" in {} s", seconds) : "");
      for (int left = seconds > 0 ? 20 * seconds : 5 << failures; left > 0 && !is_cancelled();
           --left)
        std::this_thread::sleep_for(50ms);
    }
  }
}

Response send_with_retries(const Request& request, int attempts) {
  Response response;
  with_retries({attempts}, [&] { response = send(request); });
  return response;
}

void download_into(const std::filesystem::path& partial, const Download& download) {
  data::File output = data::File::for_appending(partial);
  auto done = static_cast<std::int64_t>(std::filesystem::file_size(partial));
  const bool has_size = download.bytes >= 0;
  const auto start_over = [&] { std::filesystem::resize_file(partial, done = 0); };
  const auto attempt = [&] {
    bool is_first = true;
    const auto sink = [&](std::string_view bytes, int status) {
      if (std::exchange(is_first, false) && status == 200) start_over();  // it ignores ranges
      output.append(bytes);
      done += std::ssize(bytes);
      if (download.progress) download.progress(done);
      if (has_size && done > download.bytes)
        throw NetworkFailure("the server sends more bytes than the file should have");
    };
    if (done > download.bytes) start_over();
    if (done != download.bytes) download.fetch(done, sink);
    if (done < download.bytes) throw NetworkFailure("the transfer ends early");
    if (!download.is_intact || download.is_intact()) return;
    start_over();
    throw NetworkFailure("what has arrived does not match its checksum");
  };
  std::int64_t furthest = done;
  const auto made_headway = [&] {
    return done < download.bytes && done > std::exchange(furthest, std::max(furthest, done));
  };
  with_retries({.made_headway = made_headway}, attempt);
  output.sync();
}

void side_by_side(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(threads, count))
    others.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace trainyard::remote
