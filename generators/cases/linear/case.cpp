#include "generators/cases/linear/case.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "generators/layouts/encoder.hpp"
#include "generators/space/sizes.hpp"
#include "generators/weights/exact.hpp"
#include "generators/weights/magnitudes.hpp"

namespace qc {
namespace {

/// A layer that is not the first, since names are matched against the config's lists.
const std::string kLayer = "model.layers.1.";
constexpr Index kLargestMatrix = Index{1} << 30;

}  // namespace

void LinearCase::fields(Fields& fields) {
  scheme_fields(fields, scheme);
  fields.dtype("dtype", dtype);
  fields.size("m", m);
  fields.size("n", n);
  fields.size("k", k);
  fields.flag("bias", bias);
  if (fields.optional("module", module == LinearModule::kNone))
    fields.choice("module", module, kLinearModuleNames);
  if (fields.optional("tp", tp == 1)) fields.size("tp", tp);
  fields.choice("data", data, kLinearDataNames);
  if (fields.optional("input_exponent", exponents.input == 0))
    fields.integer("input_exponent", exponents.input);
  if (fields.optional("weight_exponent", exponents.weights == 0))
    fields.integer("weight_exponent", exponents.weights);
  if (fields.optional("sweep", !sweep)) fields.flag("sweep", sweep);
  if (fields.optional("sequence", !sequence)) fields.flag("sequence", sequence);
  fields.integer("seed", seed);
}

LinearCase LinearCase::from(const Params& params) {
  auto result = Fields::read<LinearCase>(params);
  if (!result.well_formed()) throw InputError("no such layer can exist: " + to_string(params));
  return result;
}

bool LinearCase::well_formed() const {
  const Encoder& encoder = encoder_of(scheme.layout);
  const bool loaded = module != LinearModule::kNone;
  // Ranks and shards hold whole groups and blocks.
  const bool partial = n_parts() == 1 && k_parts() == 1;
  if (data == LinearData::kExact && !can_be_exact(scheme, dtype)) return false;
  if (data == LinearData::kSignedScales && !may_have_negative_scales(scheme)) return false;
  if (exponents != LinearExponents() &&
      (data != LinearData::kDense || !holds_exponent(scheme, dtype, exponents.weights) ||
       !holds_exponent({}, dtype, exponents.input) || may_limit_inputs(scheme, exponents.input)))
    return false;
  return can_be_generated(scheme) && encoder.expert_storage != ExpertStorage::kStacked &&
         (loaded ? !encoder.is_unpacked() : tp == 1) &&
         std::max({m * n, m * k, n * k}) <= kLargestMatrix &&
         n % (n_parts() * natural_n_unit(scheme, partial)) == 0 &&
         k % (k_parts() * natural_k_unit(scheme, partial)) == 0;
}

std::vector<StoredLinear> LinearCase::shards() const {
  switch (module) {
    case LinearModule::kGateUp:
      return {{kLayer + "mlp.gate_proj", n / 2, k}, {kLayer + "mlp.up_proj", n / 2, k}};
    case LinearModule::kQkv:
      return {{kLayer + "self_attn.q_proj", n / 2, k},
              {kLayer + "self_attn.k_proj", n / 4, k},
              {kLayer + "self_attn.v_proj", n / 4, k}};
    default: return {{module_name(), n, k}};
  }
}

std::string LinearCase::module_name() const {
  return kLayer + (module == LinearModule::kQkv ? "self_attn." : "mlp.") +
         kLinearModuleNames(module);
}

Index LinearCase::n_parts() const {
  switch (module) {
    case LinearModule::kUp: return tp;
    case LinearModule::kGateUp: return 2 * tp;
    case LinearModule::kQkv: return 4 * tp;
    default: return 1;
  }
}

Index natural_n_unit(const Scheme& scheme, bool partial) {
  const Encoder& encoder = encoder_of(scheme.layout);
  if (partial && encoder.has_partial_groups) return encoder.size_multiple;
  return std::lcm(encoder.size_multiple, std::max<Index>(scheme.weights.block_rows, 1));
}

Index natural_k_unit(const Scheme& scheme, bool partial) {
  const Encoder& encoder = encoder_of(scheme.layout);
  return partial && encoder.has_partial_groups ? encoder.size_multiple : natural_size_unit(scheme);
}

const std::vector<Index>& switch_points() {
  // docs/operations/linear.md says whose each is.
  static const std::vector<Index> sizes = [] {
    std::set<Index> all{1, 6, 24, 25, 48, 49, 50, 51, 1536, 1537, kMostTokens};
    for (const WantedSize& size : around_powers_of_two(2, kMostTokens)) all.insert(size.size);
    return std::vector(all.begin(), all.end());
  }();
  return sizes;
}

}  // namespace qc
