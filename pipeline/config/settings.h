#pragma once

#include "models/families/registry.h"
#include "pipeline/config/value_types.h"

// Every config key, once: name, effect, type, default and help. A null default means unset.
// Stored runs rely on the defaults of result settings, so a released one never changes.
namespace trainyard {

using enum Effect;
using Whole = Setting<std::int64_t>;
using WholeOrAuto = Setting<std::optional<std::int64_t>>;
using Number = Setting<double>;
using Text = Setting<std::string>;
using Texts = Setting<std::vector<std::string>>;
using Path = Setting<std::filesystem::path>;

// The context of a pretrained model that has more positions, unless model.context is set.
constexpr std::int64_t kPretrainedContext = 1024;

// clang-format off
struct RunSettings {
  SettingList& all;
  Path dir{all, "run.dir", kPlacement, types::path(), nullptr,
      "The run folder. By default runs/NAME under the working directory, for a config NAME.toml."};
  Text mirror{all, "run.mirror", kPlacement, types::s3_url(), nullptr,
      "Where a copy of the run is kept, from which another machine resumes. --name replaces its last part."};
  Whole seed{all, "run.seed", kResult, types::whole(0), 1,
      "Decides the initial weights and the order of the samples."};
  Text device{all, "run.device", kPlacement, types::one_of({"auto", "cpu", "cuda"}), "auto",
      "auto takes the GPU if the machine has one."};
  WholeOrAuto processes{all, "run.processes", kPlacement, types::whole_or_auto(4096), "auto",
      "Processes that share the work. auto is the launcher's count, else one for each visible GPU."};
  WholeOrAuto threads{all, "run.threads", kPlacement, types::whole_or_auto(4096), "auto",
      "CPU threads in each process. auto follows OMP_NUM_THREADS, else divides the cores."};
  Setting<MemoryAmount> max_gpu_memory{all, "run.max_gpu_memory", kPlacement,
      types::memory_amount(), nullptr, "The most GPU memory that each process may take, as nvidia-smi counts it."};
  Setting<bool> deterministic{all, "run.deterministic", kPlacement, types::boolean(), false,
      "Whether a GPU repeats a run bit for bit, as a CPU always does. It is slower."};
  Setting<Seconds> time_limit{all, "run.time_limit", kPlacement, types::duration(), nullptr,
      "This long after the start, training saves a checkpoint and exits with 75."};
  Setting<Seconds> timeout{all, "run.timeout", kPlacement, types::duration(), "5m",
      "How long the other processes wait for one that hangs or cannot be reached, and a command for run.mirror."};
  Whole restarts{all, "run.restarts", kPlacement, types::whole(0, 1'000'000), 3,
      "How many times the built-in launcher restarts the processes after one has died or hung."};
};

struct DataSettings {
  SettingList& all;
  Setting<Paths> train{all, "data.train", kInput, types::or_urls(types::paths()), nullptr,
      "The training data: files, folders or globs of text, JSON, CSV, Parquet or Arrow. They may be compressed, in zip or tar, "
      "or at a URL of s3://, hf://datasets/ or https://."};
  Setting<std::vector<double>> weights{all, "data.weights", kResult, types::weights(), nullptr,
      "For each entry of data.train, its share of the samples. By default the shares follow the sizes."};
  Setting<Paths> validation{all, "data.validation", kInput, types::or_urls(types::paths()), nullptr,
      "The text to validate on, in place of validation_fraction."};
  Setting<Paths> exclude{all, "data.exclude", kInput, types::or_urls(types::paths()), nullptr,
      "Files, folders or globs to leave out of the training and validation data."};
  Number validation_fraction{all, "data.validation_fraction", kResult, types::open_fraction(), 0.02,
      "The share of data.train to hold out: whole documents, or the tail if there are too few."};
  Setting<bool> drop_duplicates{all, "data.drop_duplicates", kResult, types::boolean(), false,
      "Whether to drop training documents that equal an earlier one, or one in data.validation."};
  Text format{all, "data.format", kResult,
      types::one_of({"auto", "text", "jsonl", "json", "csv", "tsv", "parquet"}), "auto",
      "auto goes by each file's extension, and reads any other file as text."};
  Text document{all, "data.document", kResult, types::one_of({"file", "line", "paragraph"}), "file",
      "What one document is, in plain text."};
  Setting<Json> text_field{all, "data.text_field", kResult, types::text_or_texts(), "text",
      "The field or column of a record that holds the document. Of several, the first that holds text. "
      "Unless it is set, records without it may be examples in one of the usual layouts."};
  Text prompt{all, "data.prompt", kResult, types::field_template(), nullptr,
      "For fine-tuning, in place of text_field: the text before the response, which is masked from the loss."};
  Text response{all, "data.response", kResult, types::field_template(), nullptr,
      "The text that is trained on after data.prompt."};
  Setting<bool> prompt_as_chat{all, "data.prompt_as_chat", kResult, types::boolean(), false,
      "Whether prompt and response become two turns in the chat template, in place of plain text."};
  Text messages_field{all, "data.messages_field", kResult, types::text(), nullptr,
      "For fine-tuning on chats: the field with the list of messages. The assistant's are trained on."};
  Path chat_template{all, "data.chat_template", kInput, types::path(), nullptr,
      "A Jinja file that turns messages into text. By default the model's own, else a plain one."};
  Setting<bool> quoted_cells{all, "data.quoted_cells", kResult, types::boolean(), true,
      "false is for a CSV or TSV file in which quotes are ordinary characters."};
  Text bad_records{all, "data.bad_records", kResult, types::one_of({"error", "skip"}), "error",
      "skip counts and skips records that cannot be parsed or lack a field."};
  Text encoding{all, "data.encoding", kResult, types::encoding(), "utf-8",
      "The encoding of files that have no byte-order mark."};
  Text invalid_utf8{all, "data.invalid_utf8", kResult, types::one_of({"error", "replace"}), "error",
      "replace puts U+FFFD in place of bytes that are invalid in that encoding."};
  Path cache_dir{all, "data.cache_dir", kPlacement, types::path(), nullptr,
      "Where tokenizers, shards and downloaded data are kept. By default .data, beside the run folder."};
};

struct TokenizerSettings {
  SettingList& all;
  Whole vocab_size{all, "tokenizer.vocab_size", kResult, types::whole(259, 1 << 20), 8192,
      "Trains a SentencePiece model of this many tokens."};
  Path path{all, "tokenizer.path", kInput, types::path(), nullptr,
      "A SentencePiece model, a tokenizer.json or a folder with one, in place of vocab_size."};
  Whole sample_bytes{all, "tokenizer.sample_bytes", kResult, types::whole(100'000), 10'000'000,
      "About how much text the tokenizer learns from, drawn evenly from the training split."};
  Texts add_special_tokens{all, "tokenizer.add_special_tokens", kResult, types::texts(/*least=*/0), nullptr,
      "Tokens to add, such as a chat template's. The embedding grows, and LoRA then trains it and the head."};
};

struct ModelSettings {
  SettingList& all;
  Path pretrained{all, "model.pretrained", kInput, types::model(), nullptr,
      "A folder or hub name of a model to fine-tune. It brings shape, weights and tokenizer, and the defaults become one "
      "epoch at lr 5e-5, or 2e-4 with LoRA. For DPO they are 1e-6 and 1e-5."};
  Text quantize{all, "model.quantize", kResult, types::one_of({"none", "nf4"}), "none",
      "With LoRA, nf4 keeps the blocks' frozen matrices in 4 bits (QLoRA)."};
  Text architecture{all, "model.architecture", kResult, types::one_of(models::model_types()),
      "llama", "The model family, by its model_type in transformers."};
  Text size{all, "model.size", kResult, types::one_of({"tiny", "small", "medium", "large"}), "tiny",
      "A preset for layers, width, heads, kv_heads, ffn_width and context. It clears what earlier sources gave those."};
  Whole layers{all, "model.layers", kResult, types::whole(1, 4096), nullptr,
      "The number of transformer blocks."};
  Whole width{all, "model.width", kResult, types::whole(1, 1 << 16), nullptr,
      "The hidden size: the width of the residual stream."};
  Whole heads{all, "model.heads", kResult, types::whole(1, 1 << 12), nullptr,
      "Attention heads. They must divide the width."};
  Whole kv_heads{all, "model.kv_heads", kResult, types::whole(1, 1 << 12), nullptr,
      "Key-value heads (not gpt2). If heads is given and this is not, it equals heads."};
  Whole ffn_width{all, "model.ffn_width", kResult, types::whole(1, 1 << 18), nullptr,
      "The MLP's intermediate size. By default 4 times the width for gpt2, and about 8/3 times for the others."};
  Whole context{all, "model.context", kResult, types::whole(1, 1 << 20), nullptr,
      "The maximum sequence length in tokens. For a pretrained model, by default 1024 or its own limit if that is lower."};
  Setting<bool> tie_embeddings{all, "model.tie_embeddings", kResult, types::boolean(), nullptr,
      "Whether the output head shares its weights with the token embedding. By default as in transformers for that family."};
  Number norm_epsilon{all, "model.norm_epsilon", kResult, types::positive(), 1e-5,
      "Added to the variance in each norm."};
  Number rope_theta{all, "model.rope_theta", kResult, types::positive(), 10000.0,
      "The base of RoPE's frequencies (not gpt2). In gemma3_text, that of the global layers: every sixth."};
  Whole head_width{all, "model.head_width", kResult, types::whole(1, 1 << 12), nullptr,
      "The width of each head (not gpt2). By default width / heads."};
  Whole sliding_window{all, "model.sliding_window", kResult, types::whole(1, 1 << 20), nullptr,
      "How many tokens a query sees, in mistral and phi3 (by default all), and in the local layers "
      "of gemma3_text (512)."};
  Number init_std{all, "model.init_std", kResult, types::positive(), 0.02,
      "The standard deviation of a new model's matrices. Those that write to the residual stream get this over sqrt(2 x layers)."};
  Number embedding_init_std{all, "model.embedding_init_std", kResult, types::positive(), nullptr,
      "That of the embeddings, and so of a tied head. By default model.init_std."};
  Whole base_width{all, "model.base_width", kResult, types::whole(1, 1 << 16), nullptr,
      "muP: the width at which the hyperparameters were tuned. At another, the initialization and learning rates are scaled to match."};
  Whole base_heads{all, "model.base_heads", kResult, types::whole(1, 1 << 12), nullptr,
      "The number of heads at base_width. By default model.heads, so that a wider model has wider heads."};
  Number dropout{all, "model.dropout", kResult, types::below_one(), 0.0,
      "The dropout rate on the outputs of attention and the MLP, before they are added to the residual stream."};
};

struct LoraSettings {
  SettingList& all;
  Whole rank{all, "lora.rank", kResult, types::whole(0, 4096), 0,
      "The rank of the adapters that are trained on model.pretrained. 0 trains all weights."};
  Number alpha{all, "lora.alpha", kResult, types::positive(), nullptr,
      "An adapter's output is scaled by alpha / rank. By default twice the rank."};
  Number dropout{all, "lora.dropout", kResult, types::below_one(), 0.0,
      "The dropout rate on each adapter's input."};
  Texts targets{all, "lora.targets", kResult, types::texts(/*least=*/1), nullptr,
      "The modules that get an adapter, as in peft's target_modules. By default every matrix of the blocks."};
  Texts also_train{all, "lora.also_train", kResult, types::texts(/*least=*/0), nullptr,
      "Embeddings, head or norms to train in full, as in peft's modules_to_save."};
};

struct TrainSettings {
  SettingList& all;
  Whole steps{all, "train.steps", kResult, types::whole(1, 1'000'000'000), 1000,
      "The length in optimizer steps."};
  Number epochs{all, "train.epochs", kResult, types::positive(), nullptr,
      "The length in passes over the training split, in place of steps."};
  Whole tokens{all, "train.tokens", kResult, types::whole(1), nullptr,
      "The length in tokens, rounded up to whole sequences, in place of steps."};
  Whole batch_size{all, "train.batch_size", kResult, types::whole(1, 1 << 20), 32,
      "The global batch: sequences, examples or pairs in one optimizer step, over all processes."};
  Text objective{all, "train.objective", kResult, types::one_of({"auto", "next_token", "dpo"}), "auto",
      "auto is DPO if no setting names a field, and the records have chosen and rejected but no text."};
  Setting<bool> document_mask{all, "train.document_mask", kResult, types::boolean(), false,
      "Whether each document of plain text attends only to itself, from position 0. Examples always do."};
  WholeOrAuto micro_batch_size{all, "train.micro_batch_size", kPlacement,
      types::whole_or_auto(1 << 20), "auto",
      "The most sequences that a process runs at once; the batch is reached by gradient accumulation. auto is the fastest that fits."};
  Text recompute{all, "train.recompute", kPlacement, types::one_of({"auto", "none", "blocks"}),
      "auto", "Gradient (activation) checkpointing: blocks saves memory by running each block again in backward. auto does so only if needed."};
  Text shard{all, "train.shard", kPlacement, types::one_of({"auto", "none", "optimizer", "weights"}), "auto",
      "optimizer shards the optimizer's state over the processes (ZeRO stage 1), and weights shards the whole model (stage 3). auto does so only if needed."};
  Text offload{all, "train.offload", kPlacement, types::one_of({"auto", "none", "optimizer"}), "auto",
      "optimizer keeps the master weights and the optimizer's moments in host memory. auto does so only if needed."};
  Number pause_at{all, "train.pause_at", kPlacement, types::open_fraction(), nullptr,
      "After this fraction of the run's steps, training validates, saves a checkpoint and exits with 75."};
  Text precision{all, "train.precision", kResult,
      types::one_of({"auto", "fp32", "bf16", "fp16", "fp8"}), "auto",
      "auto is bf16 from Ampere on, fp16 on Volta and Turing, and otherwise fp32. fp8 needs Ada or later."};
  Path from{all, "train.from", kInput, types::path(), nullptr,
      "A run or checkpoint from which this run takes its weights, optimizer state, step and position in the data."};
  Text kernels{all, "train.kernels", kPlacement, types::one_of({"auto", "fused", "reference"}),
      "auto", "auto is our fused kernels on a GPU, and the plain LibTorch reference on a CPU."};
  Setting<bool> cuda_graphs{all, "train.cuda_graphs", kPlacement, types::boolean(), true,
      "Whether the fused step, and decoding, are replayed from CUDA graphs."};
  Whole log_every{all, "train.log_every", kPlacement, types::whole(1), 10,
      "Steps between lines of metrics.jsonl."};
  Whole validate_every{all, "train.validate_every", kPlacement, types::whole(0), 200,
      "Steps between validations during training; 0 for none."};
  Whole validation_tokens{all, "train.validation_tokens", kPlacement, types::whole(1), 1'000'000,
      "How many tokens those validations score. The summary scores all."};
  Whole divergence_steps{all, "train.divergence_steps", kPlacement, types::whole(1), 50,
      "The run has diverged after this many steps in a row that were skipped, or whose loss was "
      "over twice that of a uniform guess."};
};

struct DpoSettings {
  SettingList& all;
  Number beta{all, "dpo.beta", kResult, types::positive(), 0.1,
      "The higher it is, the closer DPO keeps the model to the one that it starts from."};
};

struct OptimizerSettings {
  SettingList& all;
  Text name{all, "optimizer.name", kResult, types::one_of({"adamw", "muon"}), "adamw",
      "muon is Muon for the blocks' matrices, and AdamW for the rest."};
  Number lr{all, "optimizer.lr", kResult, types::non_negative(), 6e-4,
      "The peak learning rate."};
  Number weight_decay{all, "optimizer.weight_decay", kResult, types::non_negative(), 0.1,
      "Decoupled decay of the matrices and embeddings. Norms and biases have none."};
  Setting<std::array<double, 2>> betas{all, "optimizer.betas", kResult, types::betas(), {0.9, 0.95},
      "The decay rates of Adam's two moments."};
  Number epsilon{all, "optimizer.epsilon", kResult, types::positive(), 1e-8,
      "Added to the denominator of Adam's update."};
  Number muon_momentum{all, "optimizer.muon_momentum", kResult, types::open_fraction(), 0.95,
      "The decay rate of Muon's momentum."};
  Number muon_lr_ratio{all, "optimizer.muon_lr_ratio", kResult, types::positive(), 1.0,
      "Muon's learning rate divided by AdamW's. At 1, their updates are about the same size."};
  Number embedding_lr_ratio{all, "optimizer.embedding_lr_ratio", kResult, types::positive(), 1.0,
      "Multiplies the learning rate of the embeddings, and so of a tied head."};
  Number head_lr_ratio{all, "optimizer.head_lr_ratio", kResult, types::positive(), 1.0,
      "Multiplies the learning rate of an untied output head."};
  Number norm_lr_ratio{all, "optimizer.norm_lr_ratio", kResult, types::positive(), 1.0,
      "Multiplies the learning rate of the norms' weights."};
  Number clip_norm{all, "optimizer.clip_norm", kResult, types::non_negative(), 1.0,
      "Gradient clipping: the largest norm of the whole gradient. 0 turns it off."};
  Text schedule{all, "optimizer.schedule", kResult,
      types::one_of({"cosine", "linear", "constant", "wsd"}), "cosine",
      "The learning rate after the warm-up. wsd holds it, then lowers it linearly."};
  Whole warmup_steps{all, "optimizer.warmup_steps", kResult, types::whole(0), nullptr,
      "Steps of linear warm-up, in place of warmup_fraction."};
  Number warmup_fraction{all, "optimizer.warmup_fraction", kResult, types::fraction(), 0.05,
      "The warm-up's share of all steps."};
  Number decay_fraction{all, "optimizer.decay_fraction", kResult, types::fraction(), 0.2,
      "The share of all steps over which wsd decays."};
  Number min_lr_ratio{all, "optimizer.min_lr_ratio", kResult, types::fraction(), 0.1,
      "The last step's learning rate, relative to the peak."};
};

struct CheckpointSettings {
  SettingList& all;
  Setting<Interval> every{all, "checkpoint.every", kPlacement, types::interval(), "10m",
      "How often to save."};
  Whole keep{all, "checkpoint.keep", kPlacement, types::whole(0), 2,
      "How many of the newest checkpoints to keep. With the wsd schedule, the last one before the decay is kept too. 0 saves none."};
  Text best{all, "checkpoint.best", kPlacement,
      types::one_of({"validation.loss", "validation.perplexity", "validation.bits_per_byte"}),
      nullptr, "Also keeps best/, the checkpoint at which this metric was lowest."};
  Text model_dtype{all, "checkpoint.model_dtype", kPlacement, types::one_of({"fp32", "bf16", "fp16"}),
      "fp32", "The type of the weights in model/. Checkpoints are always in fp32."};
};

struct TrackingSettings {
  SettingList& all;
  Setting<bool> mlflow{all, "tracking.mlflow", kPlacement, types::boolean(), false,
      "Whether settings, metrics and status go to the MLflow server at MLFLOW_TRACKING_URI."};
};

struct EvaluateSettings {
  SettingList& all;
  Text precision{all, "evaluate.precision", kEvaluation, types::one_of({"fp32", "bf16", "fp16"}),
      "fp32", "The precision of the final scores."};
  Whole context{all, "evaluate.context", kEvaluation, types::whole(1, 1 << 24), nullptr,
      "The most tokens that the model sees at once. By default the model's own limit for tasks, and "
      "model.context for validation."};
  Text sample_prompt{all, "evaluate.sample_prompt", kEvaluation, types::text(), "",
      "The prompt for the sample text in the summary. After fine-tuning on examples, it is the user's message."};
  Whole sample_tokens{all, "evaluate.sample_tokens", kEvaluation, types::whole(0, 1 << 20), 100,
      "The sample's length; 0 for none."};
};

struct SweepSettings {
  [[nodiscard]] bool has_trials() const { return matrix.has_value() || include.has_value() || seeds.has_value(); }
  [[nodiscard]] bool is_adaptive() const { return search.value == "tpe"; }

  SettingList& all;
  Path dir{all, "sweep.dir", kSweep, types::path(), nullptr,
      "The sweep's folder. By default the run folder's name with -sweep."};
  Setting<Json> matrix{all, "sweep.matrix", kSweep, types::table("a table from keys to lists or ranges"),
      nullptr, "The values to try. A trial is one combination."};
  Setting<Json> together{all, "sweep.together", kSweep,
      types::list("a list of lists of keys", &Json::is_array), nullptr,
      "Groups of matrix keys whose values are zipped, in place of being combined in every way."};
  Setting<Json> exclude{all, "sweep.exclude", kSweep, types::list("a list of tables", &Json::is_object),
      nullptr, "Leaves out the combinations that have all the values of one of these."};
  Setting<Json> include{all, "sweep.include", kSweep, types::list("a list of tables", &Json::is_object),
      nullptr, "Further trials, each with its settings."};
  Setting<Json> seeds{all, "sweep.seeds", kSweep, types::list("a list of numbers", &Json::is_number),
      nullptr, "Runs each combination with each of these as run.seed, and ranks by the mean."};
  Text search{all, "sweep.search", kSweep, types::one_of({"grid", "random", "tpe"}), nullptr,
      "grid runs every combination, random draws some, and tpe proposes each from the results so far. "
      "By default random if samples is set, and otherwise grid."};
  Whole samples{all, "sweep.samples", kSweep, types::whole(1, 10'000), nullptr,
      "How many combinations a random or tpe search tries."};
  Whole sample_seed{all, "sweep.sample_seed", kSweep, types::whole(0), 1,
      "The seed of a random or tpe search."};
  Text metric{all, "sweep.metric", kSweep, types::text(), "validation.bits_per_byte",
      "What ranks the trials: validation.bits_per_byte, .loss or .perplexity, train.loss, .seconds "
      "or .tokens_per_s, or a task's score. For DPO it is validation.reward_accuracy unless it is set. Lower is better, except for rates and accuracies."};
  WholeOrAuto parallel{all, "sweep.parallel", kSweep, types::whole_or_auto(4096), "auto",
      "How many trials run at the same time. auto fills the GPUs, or else the cores."};
  Whole retries{all, "sweep.retries", kSweep, types::whole(0, 1000), 1,
      "How often a trial that has crashed resumes before it counts as failed."};
  Setting<bool> fail_fast{all, "sweep.fail_fast", kSweep, types::boolean(), false,
      "Whether a failed trial stops the others."};
  Setting<bool> early_stop{all, "sweep.early_stop", kSweep, types::boolean(), false,
      "Whether to prune the worse trials by successive halving."};
  Whole rungs{all, "sweep.rungs", kSweep, types::whole(1, 10), 2,
      "How many times early stopping compares the trials."};
  Whole reduction{all, "sweep.reduction", kSweep, types::whole(2, 100), 3,
      "At each comparison, the best 1/N of the trials go on to N times as many steps."};
};
// clang-format on

}  // namespace trainyard
