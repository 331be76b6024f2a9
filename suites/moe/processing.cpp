// The weights after processing, against the form that the implementation says they are in.

#include <algorithm>
#include <array>

#include "suites/common/generated_layer.hpp"
#include "suites/harness/diagnosis/diagnoser.hpp"
#include "suites/moe/properties.hpp"

namespace qc {
namespace {

/// One rank's w13 or w2, by logical index: (expert, output, input).
class FusedWeights {
 public:
  FusedWeights(const std::vector<QuantizedExpert>& logical, const Shard& shard, bool is_w13)
      : logical_(logical), shard_(shard), is_w13_(is_w13) {}

  const Scheme& scheme() const { return logical_.front().gate->scheme; }
  Index experts() const { return shard_.experts.count; }
  Index outputs() const { return is_w13_ ? 2 * shard_.intermediate.count : hidden(); }
  Index inputs() const { return is_w13_ ? hidden() : shard_.intermediate.count; }
  /// A rank keeps all of a matrix's groups unless its inputs are a run of them.
  Range groups() const {
    const Index size = scheme().weights.group_size;
    if (is_w13_ || size == 0 || scheme().act_order) return {0, matrix(0, 0).groups()};
    return {shard_.intermediate.first / size, shard_.intermediate.count / size};
  }

  float level(Index expert, Index output, Index input) const {
    return matrix(expert, output)
        .levels(row(output), input + (is_w13_ ? 0 : shard_.intermediate.first));
  }
  double scale(Index expert, Index output, Index group) const {
    return matrix(expert, output).scales(block(expert, output), groups().first + group);
  }
  float zero(Index expert, Index output, Index group) const {
    return matrix(expert, output).zeros(block(expert, output), groups().first + group);
  }

 private:
  Index hidden() const { return logical_.front().gate->cols(); }
  const QuantizedMatrix& matrix(Index expert, Index output) const {
    const QuantizedExpert& held = logical_[shard_.experts.first + expert];
    if (!is_w13_) return *held.down;
    return output < shard_.intermediate.count ? *held.gate : *held.up;
  }
  Index block(Index expert, Index output) const {
    return matrix(expert, output).block_of(row(output));
  }
  Index row(Index output) const {
    return is_w13_ ? shard_.intermediate.first + output % shard_.intermediate.count : output;
  }

  const std::vector<QuantizedExpert>& logical_;
  Shard shard_;
  bool is_w13_;
};

Tensor tensor_3d(DType dtype, const Shape& shape,
                 const std::function<double(Index, Index, Index)>& at) {
  return Tensor::generate(dtype, shape, [&](Index i) {
    return at(i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]);
  });
}

std::int32_t word_of(Index bits, const std::function<float(Index slot)>& code_in) {
  std::uint32_t word = 0;
  for (Index slot = 0; slot < 32 / bits; ++slot) {
    word |= (static_cast<std::int32_t>(code_in(slot)) & ((1U << bits) - 1)) << (slot * bits);
  }
  return static_cast<std::int32_t>(word);
}

/// Float weights [E, K, N].
TensorMap k_first_form(const FusedWeights& w, DType dtype) {
  return {
      {"", tensor_3d(dtype, {w.experts(), w.inputs(), w.outputs()}, [&](Index e, Index k, Index n) {
         return w.level(e, n, k) * w.scale(e, n, 0);
       })}};
}

/// What vLLM's gfx1100 kernel reads. docs/operations/moe.md describes it.
TensorMap rdna3_form(const FusedWeights& w, DType dtype) {
  constexpr std::array kInputInSlot{0, 2, 4, 6, 1, 3, 5, 7};
  const Index bits = std::max<Index>(w.scheme().weights.bits, 4);
  const Index per_word = 32 / bits;
  const auto codes = [&](Index e, Index word, Index n) {
    return word_of(bits, [&](Index slot) {
      return w.level(e, n, word * per_word + (bits == 4 ? kInputInSlot[slot] : slot));
    });
  };
  const auto zeros = [&](Index e, Index group, Index word) {
    return word_of(bits, [&](Index slot) { return w.zero(e, word * per_word + slot, group) - 1; });
  };
  const auto scales = [&](Index e, Index group, Index n) { return w.scale(e, n, group); };
  return {
      {"", tensor_3d(DType::kI32, {w.experts(), w.inputs() / per_word, w.outputs()}, codes)},
      {"_scales", tensor_3d(dtype, {w.experts(), w.groups().count, w.outputs()}, scales)},
      {"_zeros",
       tensor_3d(DType::kI32, {w.experts(), w.groups().count, w.outputs() / per_word}, zeros)},
  };
}

struct Form {
  std::string_view id;
  /// By what follows "w13" or "w2" in their names.
  TensorMap (*tensors)(const FusedWeights&, DType);
};
constexpr auto kForms = std::to_array<Form>({{"k-first", k_first_form}, {"rdna3", rdna3_form}});

void check_rank(Trial& trial, const Reply& reply, const std::vector<QuantizedExpert>& logical,
                const Shard& shard, DType dtype) {
  const std::string claimed = reply.facts.contains("form") ? reply.facts.at("form") : "";
  const auto* form = std::ranges::find(kForms, claimed, &Form::id);
  if (form == kForms.end())
    throw Skip("the processed form '" + claimed + "' is not one that is known");

  trial.record(ExpectedFact{"form", claimed});
  for (const std::string matrix : {"w13", "w2"}) {
    for (const auto& [suffix, expected] :
         form->tensors(FusedWeights(logical, shard, matrix == "w13"), dtype)) {
      const std::string name = matrix + suffix;
      trial.record(ExpectedLayout{name, {expected.dtype(), expected.shape(), {}}});
      trial.expect(reply.given.contains(name), FailureKind::kWrongLayout, name + " is missing");
      const StridedTensor& given = reply.given.at(name);
      const Tensor values = given.values();
      trial.expect_same(name, values, expected,
                        reordering_hypotheses(suffix == "_scales" ? MistakeKind::kScaleLayout
                                                                  : MistakeKind::kPackedLayout));
      trial.record(ExpectedLayout{
          name, {expected.dtype(), expected.shape(), row_major_strides(expected.shape())}});
      trial.expect(std::ranges::equal(given.memory, values.bytes()), FailureKind::kWrongLayout,
                   name + " is a view with strides " + to_string(given.layout.strides) +
                       ", but a kernel takes it as contiguous");
    }
  }
}

/// GPTQ and AWQ store float16 scales in a model of any type, and ModelOpt and Quark float32 ones.
/// An engine may keep or convert them.
DType float_type_in(const Reply& reply, const QuantizedMatrix& matrix, DType model_type) {
  const auto given = reply.given.find("w13_scales");
  if (given == reply.given.end()) return model_type;
  const DType type = given->second.layout.dtype;
  for (const auto& [name, tensor] : encoder_of(matrix.scheme.layout).encode(matrix, model_type)) {
    if (name.find("scale") != std::string::npos && tensor.dtype() == type) return type;
  }
  return model_type;
}

void matches_form(const Params& params, Trial& trial) {
  const MoeCase moe_case = MoeCase::from(params);
  const std::vector<QuantizedExpert> logical = make_experts(moe_case);
  const LayerSource source = write_layer(trial, moe_case, logical);
  for (const Shard& shard : shards_of(source.experts, moe_case.parallelism)) {
    const Handle handle = load_rank(trial, source, moe_case.parallelism, shard);
    const Reply reply = trial.invoke(Call("moe.weights", handle));
    check_rank(trial, reply, logical, shard,
               float_type_in(reply, *logical.front().gate, moe_case.dtype));
  }
}

}  // namespace

Property moe_processing_property() {
  const auto cases = [](const Scope& scope) {
    require_on_loaded_layer(scope.declaration, "moe.weights");
    // No known form holds FP8 or FP4 codes.
    return declared_moe_cases(scope, {.every_edge = true}, [](const Encoder& encoder) {
      return !encoder.code_book(encoder.schemes.front(), DType::kF16).floats;
    });
  };
  return {.id = "moe.processing",
          .summary = "processed weights are in the form that the kernel reads",
          .cases = 0,
          .space = cases,
          .check = matches_form};
}

}  // namespace qc
