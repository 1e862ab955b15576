#include "pipeline/run/tensorboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <nlohmann/json.hpp>
#include <protozero/pbf_writer.hpp>

// Events are four small protobuf messages. protozero writes them, because LibTorch brings a
// libprotobuf of its own that clashes with the system's.
namespace trainyard {
namespace {

enum EventField : std::uint8_t {
  kWallTime = 1,
  kStep = 2,
  kFileVersion = 3,
  kSummary = 5,
  kSessionLog = 7
};
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueNumber = 2;
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

template <class T>
std::string little_endian(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string field(EventField tag, const std::string& bytes) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_bytes(tag, bytes);
  return encoded;
}

std::string with_masked_crc32c(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
  }
  return bytes + little_endian<std::uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

double seconds_since_epoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Readers go by name, so a launch's number comes before any clock, which hosts disagree on.
std::filesystem::path next_file(const std::filesystem::path& folder) {
  std::filesystem::create_directory(folder);
  const auto launches = std::distance(std::filesystem::directory_iterator(folder), {});
  return folder / fmt::format("events.out.tfevents.{:06}.{:.0f}", launches, seconds_since_epoch());
}

}  // namespace

TensorBoardWriter::TensorBoardWriter(const std::filesystem::path& folder, std::int64_t first_step)
    : file_(data::File::for_appending(next_file(folder))) {
  write_event(0, field(kFileVersion, "brain.Event:2"));
  std::string session_log;
  protozero::pbf_writer(session_log).add_enum(kSessionStatus, kSessionStart);
  write_event(first_step, field(kSessionLog, session_log));
}

void TensorBoardWriter::write(std::int64_t step, const nlohmann::json& metrics) {
  std::string summary;
  protozero::pbf_writer values(summary);
  for (const auto& [name, value] : metrics.items()) {
    std::string tag = name;
    std::ranges::replace(tag, '.', '/');
    protozero::pbf_writer point(values, kSummaryValue);
    point.add_string(kValueTag, tag);
    point.add_float(kValueNumber, value.get<float>());
  }
  write_event(step, field(kSummary, summary));
}

void TensorBoardWriter::write_event(std::int64_t step, const std::string& payload_field) {
  std::string event;
  protozero::pbf_writer writer(event);
  writer.add_double(kWallTime, seconds_since_epoch());
  writer.add_int64(kStep, step);
  event += payload_field;
  file_.append(with_masked_crc32c(little_endian<std::uint64_t>(event.size())) +
               with_masked_crc32c(event));
}

}  // namespace trainyard
