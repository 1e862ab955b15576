#pragma once

#include "data/corpus/text_file.h"

// What libarchive reads.
namespace trainyard::data {

// Like zip or tar, with any compression. A spreadsheet is a zip too, so the content cannot tell.
bool is_named_as_archive(const std::filesystem::path& file);

// The archive's files in its own order, but for hidden ones. Each lies in $TMPDIR during its call.
void for_each_member(const TextFile& archive, const std::function<void(const TextFile&)>& use);

// One stream of xz or bzip2.
void read_with_libarchive(const std::filesystem::path& file, const BlockSink& sink);

}  // namespace trainyard::data
