#include <fmt/format.h>

#include "pipeline/nightly/gates.h"
#include "pipeline/nightly/history.h"
#include "pipeline/nightly/paired_test.h"
#include "tests/support/configs.h"
#include "tests/support/temp_folder.h"

namespace trainyard::nightly {
namespace {

using testing::HasSubstr;

// The expected values are SciPy's: binomtest and ttest_1samp, both with alternative="greater".
TEST(PairedTests, AgreeWithSciPy) {
  EXPECT_DOUBLE_EQ(p_of_flips(0, 0), 1);
  EXPECT_NEAR(p_of_flips(5, 0), 0.03125, 1e-12);
  EXPECT_NEAR(p_of_flips(12, 5), 0.0717315673828125, 1e-12);
  EXPECT_NEAR(p_of_flips(3, 9), 0.980712890625, 1e-12);
  EXPECT_NEAR(p_of_flips(1100, 1000), 0.015360353932121245, 1e-10);
  EXPECT_NEAR(p_of_losses({1, 2}), 0.10241638234956672, 1e-12);
  EXPECT_NEAR(p_of_losses({1, -1, 3}), 0.23888351606645322, 1e-12);
  EXPECT_NEAR(p_of_losses({0.5, -1, 3, 2}), 0.14439925681504265, 1e-12);
  EXPECT_NEAR(p_of_losses({-2, 1, -3, 0, 1, -1, 2}), 0.6554738867780173, 1e-12);
  EXPECT_EQ(p_of_losses({1, 1, 1}), 0);
}

// Nights of one model under one gate, of which the first is accepted.
class Nights {
 public:
  Nights(const std::string& metric, const std::string& rules, double first,
         const ItemResults& items = {})
      : metric_(metric),
        config_({overrides({fmt::format("nightly.gates=[{{metric=\"{}\", {}}}]", metric, rules)})}),
        accepted_{record_of(first), items} {
    accepted_.record.acceptance = "first";
  }

  [[nodiscard]] Record record_of(const Json& value) const {
    return {.metrics = {{metric_, value}}};
  }

  Check add(Record record, const ItemResults& items = {}) {
    judge(record, items, Baseline(folder_, accepted_, earlier_), config_.nightly);
    earlier_.push_back(record);
    return record.checks.back();
  }

  std::vector<bool> verdicts(const std::vector<Json>& values) {
    std::vector<bool> passed;
    passed.reserve(values.size());
    for (const Json& value : values) passed.push_back(add(record_of(value)).passed);
    return passed;
  }

 private:
  std::string metric_;
  Config config_;
  Accepted accepted_;
  NightlyFolder folder_{"/nonexistent"};
  std::vector<Record> earlier_;
};

TEST(Gates, KnowWhichWayIsBetter) {
  EXPECT_THAT(Nights("validation.loss", "max_regression=0.02", 2).verdicts({2.04, 2.05, 1.0}),
              testing::ElementsAre(true, false, true));
  EXPECT_THAT(Nights("arc.accuracy", "max_regression=0.02", 0.5).verdicts({0.49, 0.48, 0.9}),
              testing::ElementsAre(true, false, true));
  EXPECT_THAT(Nights("arc.accuracy", "min=0.5", 0).verdicts({0.5, 0.49}),
              testing::ElementsAre(true, false));
  EXPECT_THAT(Nights("validation.loss", "max=2", 0).verdicts({2, 2.01}),
              testing::ElementsAre(true, false));
}

TEST(Gates, TheBaselineRisesWithNightsThatPassAndNeverSinks) {
  Nights nights("validation.loss", "max_regression=0.1", 2);
  EXPECT_THAT(nights.verdicts({1.0, 1.05, 1.09, 1.13, 1.13, 2.0}),
              testing::ElementsAre(true, true, true, false, false, false));

  Nights with_floor("validation.loss", "min=1, max_regression=0.1", 2);
  EXPECT_THAT(with_floor.verdicts({0.01, 2.0}), testing::ElementsAre(true, true))
      << "a failed night is no baseline";
}

TEST(Gates, WhatIsMissingOrNotFiniteNeverPasses) {
  for (const char* rule : {"min=0", "max=1e9", "max_regression=1e9"}) {
    Nights nights("arc.accuracy", rule, 0.5);
    EXPECT_THAT(nights.verdicts({nullptr, NAN, INFINITY, "0.5"}), testing::Each(false));
    const Check misspelt = nights.add({.metrics = {{"arc.acuracy", 0.5}, {"step", 1}}});
    EXPECT_FALSE(misspelt.passed);
    EXPECT_THAT(misspelt.message, HasSubstr("did you mean arc.acuracy?"));
  }
}

TEST(Gates, ANaNFailsEvenWithoutAGateOnIt) {
  Record record{.metrics = {{"validation.loss", nullptr}}};
  const NightlyFolder folder("/nonexistent");
  judge(record, {}, Baseline(folder, std::nullopt, {}), Config({}).nightly);
  EXPECT_FALSE(record.passed());
}

TEST(Gates, CompareOnlyLikeWithLike) {
  for (const std::string metric : {"validation.loss", "validation.bits_per_byte"}) {
    Nights nights(metric, "max_regression=0", 2);
    Record other = nights.record_of(2);
    other.data["arc"] = "other";
    EXPECT_TRUE(nights.add(other).passed);
    other.tokenizer = "other";
    EXPECT_EQ(nights.add(other).passed, metric == "validation.bits_per_byte");
    other.data["validation"] = "other";
    const Check check = nights.add(other);
    EXPECT_FALSE(check.passed);
    EXPECT_THAT(check.message,
                testing::AllOf(HasSubstr("other evaluation data"), HasSubstr("--accept")));
  }
}

TEST(Gates, FlipsThatCancelOutAreNoiseAndOneSidedOnesAreNot) {
  const auto items = [](const char* column) {
    return ItemResults::unpack({{"arc.accuracy", column}});
  };
  Nights nights("arc.accuracy", "max_regression=0.02", 0.5, items("1 1 1 1 1 1 0 0 0 0 0 0"));
  const Check noise = nights.add(nights.record_of(4.0 / 12), items("1 1 0 0 0 0 1 1 0 0 0 0"));
  EXPECT_TRUE(noise.passed);
  EXPECT_NEAR(noise.p.get<double>(), 22.0 / 64, 1e-12);
  EXPECT_FALSE(nights.add(nights.record_of(1.0 / 12), items("1 0 0 0 0 0 0 0 0 0 0 0")).passed);
  EXPECT_FALSE(nights.add(nights.record_of(4.0 / 12)).passed) << "without items the limit decides";
}

TEST(Gates, OneLongDocumentDoesNotHideThatAllAreWorse) {
  const auto items = [](const char* column) {
    return ItemResults::unpack(
        {{"wiki.log_likelihood", column}, {"wiki.bytes", "9 9 9 9 9 9 9 9 9 9 9 450"}});
  };
  Nights nights("wiki.bits_per_byte", "max_regression=0.02", 1,
                items("-6 -6 -6 -6 -6 -6 -6 -6 -6 -6 -6 -300"));
  const Check check =
      nights.add(nights.record_of(1.2), items("-7 -8 -7 -7 -8 -7 -7 -7 -7 -7 -7 -360"));
  EXPECT_FALSE(check.passed);
  EXPECT_LT(check.p.get<double>(), 1e-4);
}

TEST(Gates, BadOnesAreRefused) {
  const auto with = [](const char* gate) {
    return [=] { Config({overrides({fmt::format("nightly.gates=[{{{}}}]", gate)})}); };
  };
  EXPECT_THAT(with("min=1"), Refuses("gate 1", "needs a metric"));
  EXPECT_THAT(with("metric='a.b'"), Refuses("needs min, max or max_regression"));
  EXPECT_THAT(with("metric='a.b', max_regresion=1"), Refuses("did you mean max_regression?"));
  EXPECT_THAT(with("metric='a.b', max='2%'"), Refuses("max must be a number"));
  EXPECT_THAT(with("metric='a.b', max=nan"), Refuses("max must be a number"));
  EXPECT_THAT(with("metric='a.b', min=2, max=1"), Refuses("nothing could pass"));
}

TEST(NightlyHistory, KeepsDamagedLinesAndRefusesLaterVersions) {
  TempFolder folder;
  const auto file = folder.write("history.jsonl", "{\"night\": \"cut sho");
  History history(file);
  history.add({.night = "1", .model = "a", .scores = "ab"});
  history.write();
  EXPECT_THAT(data::read_file(file), testing::StartsWith("{\"night\": \"cut sho\n{"));
  EXPECT_FALSE(History(file).take_repeated({.night = "2", .model = "a", .scores = "ab"}));
  EXPECT_FALSE(History(file).take_repeated({.night = "1", .model = "a", .scores = "cd"}));
  EXPECT_TRUE(History(file).take_repeated({.night = "1", .model = "a", .scores = "ab"}));

  folder.write("history.jsonl", R"({"format": "trainyard-night", "version": 2})");
  EXPECT_THAT([&] { return History(file); }, Refuses("history.jsonl:1", "upgrade"));
}

TEST(Schedules, AreSpelledForCronAndSystemd) {
  const CronSchedule schedule = CronSchedule::parse("*/30 2 1 JAN-feb sat,7").value();
  EXPECT_EQ(schedule.as_cron(), "0,30 2 1 1,2 0,6");
  EXPECT_THAT(schedule.as_calendar_events(),
              testing::ElementsAre("*-01,02-01 02:00,30:00", "Sun,Sat *-01,02-* 02:00,30:00"));
  for (const char* bad : {"", "0 2 * *", "60 2 * * *", "0 2 0 * *", "5-1 * * * *", "*/0 * * * *",
                          "1,,2 * * * *", "0 2 * * * rm"})
    EXPECT_FALSE(CronSchedule::parse(bad)) << bad;
}

}  // namespace
}  // namespace trainyard::nightly
