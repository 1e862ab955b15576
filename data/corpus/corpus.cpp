#include "data/corpus/corpus.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <cmath>
#include <stdexcept>

#include "data/storage/content_hash.h"

namespace trainyard::data {
namespace {

PieceSink count_into(std::int64_t& bytes) {
  return [&bytes](const Piece& piece) { bytes += std::ssize(piece.text); };
}

}  // namespace

const std::vector<std::filesystem::path>& Corpus::files_of(Split split) const {
  return split == Split::kTrain || holds_out() ? spec_.train_files : spec_.validation_files;
}

const std::string& Corpus::content_hash(Split split) {
  if (holds_out()) split = Split::kTrain;
  if (!content_hashes_.contains(split)) {
    ContentHash hash;
    for (const std::filesystem::path& file : files_of(split)) {
      hash.add(hash_file(file) +
               (format_of(file, spec_.options) == Format::kText ? " text\n" : " jsonl\n"));
    }
    content_hashes_[split] = hash.digest();
  }
  return content_hashes_[split];
}

std::string Corpus::fingerprint(Split split) {
  const ReadOptions& options = spec_.options;
  return hash_text(fmt::format(
      "{} {} {} {} {} {}", content_hash(split), name_of(split),
      holds_out() ? spec_.validation_fraction : 0.0, static_cast<int>(options.unit),
      options.replace_invalid_utf8,
      options.examples ? "examples " + options.examples->fingerprint() : options.text_field));
}

void Corpus::read_files(Split split, const PieceSink& sink) const {
  for (const std::filesystem::path& file : files_of(split))
    read_documents(file, spec_.options, sink);
}

// The first piece decides for a document, so that equal documents land on one side.
void Corpus::read_by_hash(const PieceSink& train, const PieceSink& validation) const {
  bool held_out = false;
  read_files(Split::kTrain, [&](const Piece& piece) {
    if (piece.starts_document) held_out = hash_to_fraction(piece.text) < spec_.validation_fraction;
    (held_out ? validation : train)(piece);
  });
}

void Corpus::read_by_tail(std::int64_t train_bytes, const PieceSink& train,
                          const PieceSink& validation) const {
  std::int64_t left = train_bytes;
  read_files(Split::kTrain, [&](const Piece& piece) {
    const std::int64_t size = std::ssize(piece.text);
    if (left < 0) {
      validation(piece);
    } else if (left >= size && (piece.ends_document || left > size)) {
      train(piece);
    } else if (piece.example != nullptr) {
      validation(piece);
      left = -1;
    } else {
      const std::size_t cut = cut_point(piece.text, std::min(left, size - 1));
      // Ending here also closes a document whose earlier pieces went to training.
      if (cut > 0 || !piece.starts_document)
        train({piece.text.substr(0, cut), piece.starts_document, true});
      validation({piece.text.substr(cut), true, piece.ends_document});
      left = -1;
    }
    left -= size;
  });
}

const Corpus::Sizes& Corpus::held_out_sizes() {
  constexpr double kTolerableFactor = 4;
  if (held_out_sizes_) return *held_out_sizes_;
  Sizes sizes;
  read_by_hash(count_into(sizes.train), count_into(sizes.validation));
  const std::int64_t total = sizes.train + sizes.validation;
  const double wanted = spec_.validation_fraction * static_cast<double>(total);
  const auto found = static_cast<double>(sizes.validation);
  if (sizes.train == 0 || found < wanted / kTolerableFactor || found > wanted * kTolerableFactor) {
    const auto tail = static_cast<std::int64_t>(std::ceil(wanted));
    sizes = {total - tail, tail, true};
    if (total > 0)
      spdlog::info("too few documents to hold out whole ones; validating on the corpus's tail");
  }
  return held_out_sizes_.emplace(sizes);
}

std::int64_t Corpus::text_bytes(Split split) {
  if (!holds_out() && !bytes_of_files_.contains(split))
    read_files(split, count_into(bytes_of_files_[split]));
  std::int64_t bytes = bytes_of_files_[split];
  if (holds_out())
    bytes = split == Split::kTrain ? held_out_sizes().train : held_out_sizes().validation;
  if (bytes == 0) {
    const auto& files = files_of(split);
    throw std::invalid_argument(
        fmt::format("{}{}: too little text to train and validate on; name files that hold more",
                    files.front().string(), files.size() > 1 ? " and the others" : ""));
  }
  return bytes;
}

void Corpus::read(Split split, const PieceSink& sink) {
  const PieceSink ignore = [](const Piece&) {};
  const PieceSink& train = split == Split::kTrain ? sink : ignore;
  const PieceSink& validation = split == Split::kTrain ? ignore : sink;
  if (!holds_out()) {
    read_files(split, sink);
  } else if (held_out_sizes().by_tail) {
    read_by_tail(held_out_sizes().train, train, validation);
  } else {
    read_by_hash(train, validation);
  }
}

}  // namespace trainyard::data
