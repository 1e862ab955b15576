#include "pipeline/train/checkpoint.h"

#include "data/storage/files.h"
#include "models/folder/model_folder.h"

namespace trainyard {
namespace {

void write_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                 const data::Tokenizer& tokenizer) {
  models::write_model_folder(folder, model, tokenizer.end_of_text());
  tokenizer.save(folder / data::kTokenizerFile);
}

}  // namespace

void export_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                  const data::Tokenizer& tokenizer) {
  data::StagedFolder staged(folder);
  write_model(staged.path(), model, tokenizer);
  staged.commit();
}

void save_checkpoint(const std::filesystem::path& folder, const Learner& learner,
                     const data::Tokenizer& tokenizer, CheckpointRecord record) {
  data::StagedFolder staged(folder);
  write_model(staged.path(), learner.model, tokenizer);
  learner.optimizer.save(staged.path());
  record.write(staged.path());
  staged.commit();
}

void load_checkpoint(const std::filesystem::path& folder, Learner& learner) {
  models::read_weights(folder, learner.model);
  learner.optimizer.load(folder);
}

}  // namespace trainyard
