#include "data/corpus/corpus.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "data/corpus/holding_out.h"
#include "data/corpus/repeats.h"
#include "data/storage/content_hash.h"

namespace trainyard::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Omissions, bad_records, empty_records, repeated_headers, notes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Census, train_bytes, validation_bytes, tail_from, omissions,
                                   binary_files, dropped_duplicates, validation_in_train)

namespace {

constexpr std::int64_t kValidationLabel = -1;

void tell(const Census& census) {
  if (census.tail_from != kNoTail && census.validation_bytes > 0)
    spdlog::info(
        "whole documents are too few or too uneven to give the validation share; validating on the "
        "corpus's tail");
  for (const std::string& note : census.omissions.notes) spdlog::warn("{}", note);
  if (census.omissions.bad_records > 0)
    spdlog::warn("bad records that are skipped: {}", census.omissions.bad_records);
  if (census.omissions.repeated_headers > 0)
    spdlog::warn("rows that repeat their table's header, and are skipped: {}",
                 census.omissions.repeated_headers);
  if (census.validation_in_train > 0) {
    spdlog::warn(
        "validation documents that are in the training data too: {}; data.drop_duplicates = true "
        "takes them out of it",
        census.validation_in_train);
  }
}

}  // namespace

Corpus::Corpus(CorpusSpec spec)
    : train_(std::move(spec.train_files), spec.options, spec.memo_folder),
      validation_(std::move(spec.validation_files), spec.options, spec.memo_folder),
      validation_fraction_(holds_out() ? spec.validation_fraction : 0),
      options_(std::move(spec.options)),
      drops_duplicates_(spec.drops_duplicates) {}

std::string Corpus::fingerprint(Split split) {
  const bool drops = drops_duplicates_ && &files_of(split) == &train_;
  return hash_text(fmt::format(
      "{} {} {} {} {} {} {} {} {} {}", content_hash(split), name_of(split), validation_fraction_,
      drops ? "without " + validation_.content_hash() : "all", static_cast<int>(options_.unit),
      options_.decoding.encoding, options_.decoding.replaces_invalid, options_.quoted_cells,
      options_.skips_bad_records,
      options_.examples
          ? "examples " + options_.examples->fingerprint()
          : fmt::format("{}{}", fmt::join(options_.text_field.names, "\n"),
                        options_.text_field.names.size() > 1 ? "\nthat holds text" : "")));
}

// The first of equal documents stays, and one among the validation files counts as the first.
const std::vector<bool>& Corpus::duplicates() {
  if (duplicates_) return *duplicates_;
  RepeatFinder finder;
  Omissions counted_elsewhere;
  std::int64_t documents = 0;
  validation_.read([&](const Piece& piece) { finder.add(piece, kValidationLabel); },
                   counted_elsewhere);
  train_.read(
      [&](const Piece& piece) {
        finder.add(piece, documents);
        if (piece.ends_document) ++documents;
      },
      counted_elsewhere);
  std::vector<bool>& is_duplicate = duplicates_.emplace(documents);
  finder.visit([&](std::int64_t /*first*/, std::int64_t later) {
    if (later != kValidationLabel) is_duplicate[later] = true;
  });
  return is_duplicate;
}

void Corpus::read_without_duplicates(const PieceSink& sink, Omissions& omissions) {
  if (!drops_duplicates_) return train_.read(sink, omissions);
  const std::vector<bool>& is_duplicate = duplicates();
  std::size_t document = 0;
  train_.read(
      [&](const Piece& piece) {
        // A file that has grown meanwhile is reported once it is read.
        if (document >= is_duplicate.size() || !is_duplicate[document]) sink(piece);
        if (piece.ends_document) ++document;
      },
      omissions);
}

void Corpus::read_both(std::int64_t tail_from, const PieceSink& train, const PieceSink& validation,
                       Omissions& omissions) {
  if (!holds_out()) {
    read_without_duplicates(train, omissions);
    validation_.read(validation, omissions);
  } else if (tail_from != kNoTail) {
    read_without_duplicates(hold_out_tail(tail_from, train, validation), omissions);
  } else {
    read_without_duplicates(hold_out_by_hash(validation_fraction_, train, validation), omissions);
  }
}

Census Corpus::count(std::int64_t tail_from) {
  const bool can_overlap = !holds_out() || tail_from != kNoTail;
  Census found{.tail_from = tail_from};
  RepeatFinder finder;
  const auto count_as = [&](std::int64_t& bytes, std::int64_t label) {
    return [&, label](const Piece& piece) {
      bytes += std::ssize(piece.text);
      if (can_overlap) finder.add(piece, label);
    };
  };
  read_both(tail_from, count_as(found.train_bytes, 0),
            count_as(found.validation_bytes, kValidationLabel), found.omissions);
  check_no_field_is_lacking(found.omissions);
  finder.visit([&](std::int64_t first, std::int64_t later) {  // the training text came first
    if (first != kValidationLabel && later == kValidationLabel) ++found.validation_in_train;
  });
  return found;
}

Census Corpus::take_census() {
  constexpr double kTolerableFactor = 4;
  Census found = count(kNoTail);
  const std::int64_t total = found.train_bytes + found.validation_bytes;
  const double wanted = validation_fraction_ * static_cast<double>(total);
  const auto held_out = static_cast<double>(found.validation_bytes);
  if (holds_out() && (found.train_bytes == 0 || held_out < wanted / kTolerableFactor ||
                      held_out > wanted * kTolerableFactor)) {
    found = count(total - static_cast<std::int64_t>(std::ceil(wanted)));
  }
  found.binary_files = train_.binary_count() + validation_.binary_count();
  if (drops_duplicates_) found.dropped_duplicates = std::ranges::count(duplicates(), true);
  return found;
}

const Census& Corpus::census() {
  if (census_) return *census_;
  const std::string question = fmt::format("census 2 {} {} {} {}", fingerprint(Split::kTrain),
                                           fingerprint(Split::kValidation), drops_duplicates_,
                                           train_.binary_count() + validation_.binary_count());
  const Census& found =
      census_.emplace((train_.empty() ? validation_ : train_).memo().recall(question, [&] {
        return take_census();
      }));
  tell(found);
  return found;
}

std::int64_t Corpus::text_bytes(Split split) {
  const std::int64_t bytes =
      split == Split::kTrain ? census().train_bytes : census().validation_bytes;
  if (bytes == 0) {
    throw std::invalid_argument(
        fmt::format("{}: too little text to train and validate on; name files that hold more",
                    files_of(split).name()));
  }
  return bytes;
}

void Corpus::read(Split split, const PieceSink& sink) {
  const PieceSink ignore = [](const Piece&) {};
  Omissions counted_elsewhere;
  if (holds_out()) {
    const bool trains = split == Split::kTrain;
    read_both(census().tail_from, trains ? sink : ignore, trains ? ignore : sink,
              counted_elsewhere);
  } else if (split == Split::kTrain) {
    read_without_duplicates(sink, counted_elsewhere);
  } else {
    validation_.read(sink, counted_elsewhere);
  }
}

nlohmann::json Corpus::count_by_extension() {
  nlohmann::json counts = nlohmann::json::object();
  train_.count_by_extension(counts);
  validation_.count_by_extension(counts);
  return counts;
}

void Corpus::check_unchanged() {
  if (!train_.has_changed() && !validation_.has_changed()) return;
  throw std::runtime_error(
      "a file of the corpus changed while it was read; run this again once nothing writes to it");
}

void Corpus::remember() {
  train_.memo().save();
  validation_.memo().save();
}

}  // namespace trainyard::data
