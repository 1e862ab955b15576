#include "pipeline/config/toml_text.h"
#include "tests/support/configs.h"
#include "tests/support/temp_folder.h"

namespace trainyard {
namespace {

class Configs : public testing::Test {
 protected:
  std::vector<Source> sources(const std::string& toml,
                              const std::vector<std::string>& settings = {}) {
    std::vector<Source> all = read_config_file(folder.write("a.toml", toml));
    all.push_back(overrides(settings));
    return all;
  }
  auto loading(const std::string& toml, const std::vector<std::string>& settings = {}) {
    return [=, this] { Config(sources(toml, settings)); };
  }

  TempFolder folder;
};

TEST_F(Configs, LaterSourcesWinAndPathsFollowTheirSource) {
  folder.write(
      "base/base.toml",
      "[data]\ntrain = ['x', '../y/']\n[optimizer]\nlr = 1\nclip_norm = 2\nweight_decay = 3");
  const Config config(
      sources("extends = 'base/base.toml'\n[model]\n[optimizer]\nlr = 4\nclip_norm = 5",
              {"optimizer.lr=.5", "tokenizer.path=t.model", "data.text_field=12"}));
  EXPECT_EQ(*config.optimizer.lr, 0.5);
  EXPECT_EQ(*config.optimizer.clip_norm, 5);
  EXPECT_EQ(*config.optimizer.weight_decay, 3);
  EXPECT_EQ(*config.data.text_field, "12");
  EXPECT_EQ(*config.data.train, (Paths{folder.path() / "base/x", folder.path() / "y"}));
  EXPECT_EQ(*config.tokenizer.path, std::filesystem::current_path() / "t.model");
  EXPECT_EQ(config.run_dir(), std::filesystem::current_path() / "runs/a");
  EXPECT_EQ(config.cache_dir(), std::filesystem::current_path() / "runs/.data");
}

TEST_F(Configs, AnOverrideClearsWhatItExcludesAndTheShapeThatItInherits) {
  const Config config(sources(
      "[train]\nepochs = 2\n[model]\nlayers = 3\nwidth = 64\n[tokenizer]\npath = 'x'",
      {"train.tokens=1e6", "model.size=small", "model.layers=5", "tokenizer.vocab_size=300"}));
  EXPECT_FALSE(config.train.steps.has_value() || config.train.epochs.has_value() ||
               config.tokenizer.path.has_value());
  EXPECT_EQ(*config.train.tokens, 1'000'000);
  EXPECT_EQ(write_spec(config.model_spec(300)),
            write_spec(models::new_spec({"llama", 5, 768, 12, 4, 2048, 1024, 300, false})));
}

TEST_F(Configs, EveryDefaultPassesItsOwnCheck) {
  const Config config({});
  for (const AnySetting* setting : config.all()) {
    if (setting->default_value.is_null()) continue;
    EXPECT_EQ(setting->normalized(setting->default_value),
              std::make_optional(setting->default_value))
        << setting->key;
  }
}

TEST_F(Configs, WhatIsWrittenReadsBackTheSame) {
  const Config config(sources(
      "[evaluate]\nsample_prompt = \"\\\"q\\\" \\\\ $& \\n\\t\\u007F é\"\n[optimizer]\nlr = 1e-7",
      {"data.train=['a b', 'c']", "checkpoint.every=1h30m"}));
  Json values;
  for (const AnySetting* setting : config.all()) values[setting->key] = setting->value;
  const Config again(sources(toml_document(config.all(), values)));
  for (const AnySetting* setting : again.all())
    EXPECT_EQ(setting->value, values[setting->key]) << setting->key;
  EXPECT_EQ(std::get<Seconds>(*again.checkpoint.every).count(), 5400);
}

TEST_F(Configs, UnknownKeysGetTheNearestKnownOne) {
  EXPECT_THAT(loading("[train]\n\nbatchsize = 1"),
              Refuses("a.toml:3:", "train.batchsize", "mean train.batch_size?"));
  EXPECT_THAT(loading("[train]\nlr = 1"), Refuses("mean optimizer.lr?"));
  EXPECT_THAT(loading("[optimizer]\nlearning_rate = 1"), Refuses("mean optimizer.lr?"));
  EXPECT_THAT(loading("[modle]\nlayers = 1"), Refuses("a.toml:2:", "mean model.layers?"));
  EXPECT_THAT(loading("", {"steps=3"}), Refuses("--set", "mean train.steps?"));
  EXPECT_THAT(loading("model = 'gpt2'"), Refuses("a.toml:1:", "model is a table"));
}

TEST_F(Configs, BadValuesSayWhatWasExpectedAndFound) {
  EXPECT_THAT(loading("[train]\nsteps = 1.5"),
              Refuses("a.toml:2: train.steps: must be a whole number", "but is 1.5"));
  EXPECT_THAT(loading("[train]\nsteps = '10'"), Refuses("but is \"10\""));
  EXPECT_THAT(loading("[optimizer]\nlr = nan"), Refuses("at least 0", "but is nan"));
  EXPECT_THAT(loading("[optimizer]\nbetas = [0.9, 1.0]"), Refuses("two numbers"));
  EXPECT_THAT(loading("[checkpoint]\nevery = '10 minutes'"), Refuses("such as \"10m\""));
  EXPECT_THAT(loading("[data]\ntrain = []"), Refuses("a list of paths"));
  EXPECT_THAT(loading("", {"model.architecture=bert"}), Refuses("one of \"gpt2\", \"llama\""));
  EXPECT_THAT(loading("[train]\nsteps = "), Refuses("a.toml:2:", "not valid TOML"));
}

TEST_F(Configs, ContradictionsAreRefused) {
  EXPECT_THAT(loading("[train]\nsteps = 1\nepochs = 1"),
              Refuses("train.epochs", "train.steps", "remove one"));
  EXPECT_THAT(loading("[model]\nwidth = 102"),
              Refuses("a.toml:2: model.width", "4 heads do not divide"));
  EXPECT_THAT(loading("[model]\nwidth = 100"), Refuses("RoPE", "odd 25"));
  EXPECT_THAT(loading("[model]\nkv_heads = 3"), Refuses("a.toml:2: model.kv_heads"));
  EXPECT_THAT(loading("[model]\narchitecture = 'gpt2'\nkv_heads = 2"),
              Refuses("no grouped-query attention"));
  EXPECT_THAT(loading("extends = 'a.toml'"), Refuses("a.toml:1:", "circle"));
  EXPECT_THAT(loading("extends = 'gone.toml'"), Refuses("a.toml:1:", "gone.toml"));
}

TEST_F(Configs, AmountsOfMemoryNeedAUnit) {
  const auto of_100_bytes = [&](const std::string& amount) {
    return (*Config(sources("", {"run.max_gpu_memory=" + amount})).run.max_gpu_memory).out_of(100);
  };
  EXPECT_EQ(of_100_bytes("1.5GiB"), 3 << 29);
  EXPECT_EQ(of_100_bytes("12 GB"), 12e9);
  EXPECT_EQ(of_100_bytes("25%"), 25);
  for (const std::string bad : {"11", "GiB", "0GiB", "-1GB", "101%", "11G", "nanGB"}) {
    EXPECT_THAT(loading("", {"run.max_gpu_memory=" + bad}), Refuses("run.max_gpu_memory", "11GiB"));
  }
}

}  // namespace
}  // namespace trainyard
