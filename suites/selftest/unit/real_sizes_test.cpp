#include "suites/common/real_sizes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <gtest/gtest.h>

#include "generators/cases/moe/checkpoint.hpp"
#include "generators/cases/moe/sample.hpp"
#include "generators/space/product_space.hpp"
#include "generators/space/resized_space.hpp"
#include "generators/weights/matrix_maker.hpp"
#include "references/base/files.hpp"
#include "references/base/tensor.hpp"
#include "references/model/moe_layer.hpp"

namespace qc {
namespace {

using Linears = std::map<std::string, Shape>;

Linears linears_in(std::string_view config) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "config.json", config);
  Linears linears;
  for (const auto& [name, outputs, inputs] : RealSizes(folder.path()).linears)
    linears[name] = {outputs, inputs};
  return linears;
}

TEST(RealSizes, AreThoseOfLlama3WithEachSizeOnce) {
  const Linears expected{{"q_proj", {4096, 4096}},
                         {"k_proj", {1024, 4096}},
                         {"gate_proj", {14336, 4096}},
                         {"down_proj", {4096, 14336}}};
  EXPECT_EQ(linears_in(R"({"hidden_size": 4096, "intermediate_size": 14336,
                           "num_attention_heads": 32, "num_key_value_heads": 8})"),
            expected);
}

TEST(RealSizes, AreThoseOfDeepSeekV3) {
  const Linears expected{{"q_a_proj", {1536, 7168}},        {"q_b_proj", {24576, 1536}},
                         {"kv_a_proj", {576, 7168}},        {"kv_b_proj", {32768, 512}},
                         {"o_proj", {7168, 16384}},         {"expert gate_proj", {2048, 7168}},
                         {"expert down_proj", {7168, 2048}}};
  EXPECT_EQ(linears_in(R"({"hidden_size": 7168, "num_attention_heads": 128, "q_lora_rank": 1536,
                           "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
                           "v_head_dim": 128, "n_routed_experts": 256, "num_experts_per_tok": 8,
                           "moe_intermediate_size": 2048})"),
            expected);
}

TEST(ResizedSpace, KeepsToWhatFitsAndShrinksAllSizesFirst) {
  using Sizes = std::vector<Index>;
  const ProductSpace small({{"rows", Sizes{1, 2}}, {"cols", Sizes{1, 2}}, {"bits", Sizes{4, 8}}});
  const auto sized = [](Index rows, Index cols) { return Params{{"rows", rows}, {"cols", cols}}; };
  const Resizing resizing{{{"wide", {sized(8, 900)}}, {"tall", {sized(900, 8)}}}, sized(2, 2)};
  const ResizedSpace space(small, resizing,
                           [](const Params& params) { return params.integer("bits") == 8; });
  const auto unseeded = [](const Params& params) {
    const std::string text = to_string(params);
    return text.substr(0, text.find(" seed="));
  };
  for (Index index = 0; index < 16; ++index) {
    const Params drawn = generate_case(space, 1, index);
    EXPECT_EQ(unseeded(drawn),
              index % 2 == 0 ? "rows=8 cols=900 bits=8" : "rows=900 cols=8 bits=8");
  }
  std::vector<std::string> steps;
  for (const Params& step : space.simpler(generate_case(space, 1, 0)))
    steps.push_back(unseeded(step));
  const std::vector<std::string> expected{"rows=2 cols=2 bits=8", "rows=8 cols=2 bits=8",
                                          "rows=2 cols=900 bits=8"};
  EXPECT_EQ(steps, expected);
}

TEST(ResizedSpace, GivesEachRoundOneSeedIfAskedTo) {
  const ProductSpace small({{"rows", std::vector<Index>{1, 2}}});
  const ResizedSpace space(
      small,
      {.targets = {{"few", {{{"rows", Index{8}}}}}, {"many", {{{"rows", Index{900}}}}}},
       .shares_seeds = true},
      [](const Params&) { return true; });
  const auto seed_of = [&](Index index) { return generate_case(space, 1, index).seed(); };
  EXPECT_EQ(seed_of(0), seed_of(1));
  EXPECT_NE(seed_of(1), seed_of(2));
  EXPECT_EQ(seed_of(2), seed_of(3));
}

TEST(Levels, KeepMinusZeroAndMoreLevelsThanAByteCounts) {
  Grid<float> grid(20, 30);
  for (int i = 0; float& level : grid.cells()) level = -static_cast<float>(i++);
  const Levels turned = Levels(grid).transposed();
  EXPECT_TRUE(std::signbit(turned(0, 0)));
  for (Index i = 0; i < 600; ++i) ASSERT_EQ(turned(i % 30, i / 30), grid.cells()[i]);
}

TEST(ExpertTensors, AreThoseThatTheCheckpointHoldsInEveryLayout) {
  for (const Encoder& encoder : encoders()) {
    for (const Scheme& scheme :
         {encoder.schemes.back(),
          encoder.activated.empty() ? encoder.schemes.front() : encoder.activated.back()}) {
      const Index unit = std::lcm<Index>(32, natural_size_unit(scheme));
      MoeCase layer{.scheme = scheme, .experts = 3, .hidden = unit, .intermediate = unit};
      layer.stacked = layer.is_gpt_oss();
      const std::vector<QuantizedExpert> experts = make_experts(layer);
      const TemporaryDirectory folder;
      write_moe_checkpoint(folder.path(), layer, experts);
      const Checkpoint checkpoint(folder.path());
      EXPECT_TRUE(expert_tensors(layer, experts) == MoeLayer(checkpoint, 0).stacked_tensors())
          << to_string(layer.params());
    }
  }
}

TEST(BytesOfMatrix, AreCloseToWhatEachLayoutStores) {
  constexpr Index kRows = 640;
  constexpr Index kCols = 2048;
  for (const char* layout : {"gptq-v2", "modelopt-nvfp4", "fp8-block", "unpacked"}) {
    const Encoder& encoder = encoder_of(layout);
    const Scheme& scheme = encoder.schemes.front();
    const QuantizedMatrix matrix = MatrixMaker(scheme, DType::kF16, Random(1)).dense(kRows, kCols);
    double stored = 0;
    for (const auto& [suffix, tensor] : encoder.encode(matrix, DType::kF16))
      stored += static_cast<double>(tensor.size_in_bytes());
    EXPECT_NEAR(static_cast<double>(bytes_of_matrix(scheme, DType::kF16, kRows * kCols).stored),
                stored, 0.02 * stored)
        << layout;
  }
}

TEST(RealSizes, ALargeLayerSharesMatricesButNotBetweenExpertsThatAreEasilyConfused) {
  const Scheme& int4 = encoder_of("compressed-tensors-int4").schemes.front();
  const std::vector<QuantizedExpert> experts =
      make_experts({.scheme = int4, .experts = 4200, .hidden = 128, .intermediate = 128});
  EXPECT_GT(experts.front().gate.use_count(), 100);
  for (std::size_t expert = 0; expert < 300; ++expert) {
    EXPECT_NE(experts[expert].down, experts[expert + 1].down);
    for (std::size_t step = 1; step <= 256; step *= 2)
      EXPECT_NE(experts[expert].gate, experts[expert + step].gate);
  }
}

TEST(RealSizes, ASampleHasEachExpertsLastTokenAndOthersByTheSeed) {
  Routing routing{{5000, 1}, {5000, 1}};
  routing.experts(77, 0) = routing.experts(1234, 0) = 1;
  const std::vector<Index> sample = sample_tokens(routing, 64, Random(1));
  EXPECT_EQ(sample.size(), 64U);
  for (const Index edge : {0, 1, 255, 256, 1234, 4998, 4999})
    EXPECT_TRUE(std::ranges::binary_search(sample, edge)) << edge;
  EXPECT_NE(sample, sample_tokens(routing, 64, Random(2)));
}

}  // namespace
}  // namespace qc
