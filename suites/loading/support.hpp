#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "generators/cases/moe/support.hpp"
#include "generators/model/space.hpp"
#include "suites/harness/contract/declaration.hpp"

namespace qc {

inline constexpr std::string_view kMissingTensors = "missing-tensors";
inline constexpr std::string_view kUnevenRanks = "uneven-ranks";
inline constexpr std::string_view kOtherFormats = "other-formats";

/// The checkpoints that an implementation declares it can load.
class LoadingSupport {
 public:
  /// Throws InputError for a method that cannot be asked for by name.
  explicit LoadingSupport(const Declaration& declaration);

  bool claims(const std::string& layout, const ExcludeShape& shape) const;
  /// Throws Skip unless `loading.refuses` lists this kind of fault.
  void require_refusal_of(std::string_view fault) const;
  const std::vector<DType>& dtypes() const { return weights_.dtypes; }
  const std::vector<Index>& tp() const { return weights_.tp; }
  /// Each method that can be asked for by name, on each platform that allows it.
  const std::vector<LoadRequest>& named_methods() const { return named_methods_; }

  /// Every declared layout in every declared and wanted shape, under each request that can take it.
  ModelChoices choices(const std::function<bool(const ExcludeShape&)>& wanted,
                       const std::vector<LoadRequest>& requests = {{}}) const;

  /// Leaves out the schemes whose outputs cannot be judged, as their activations may be quantized.
  LoadingSupport& for_outputs();

 private:
  MoeSupport weights_;
  bool for_outputs_ = false;
  std::vector<std::string> shapes_;
  std::vector<std::string> families_;
  std::vector<std::string> refuses_;
  std::vector<LoadRequest> named_methods_;
};

/// Two layers, the second of them all quantized. Every token goes to every expert.
ModelCase small_model(const Scheme& scheme, const ModelFamily& family, DType dtype, Index tp = 1);

/// Throws Skip if there are none.
std::unique_ptr<CaseSpace> cases_or_skip(ModelChoices choices);

}  // namespace qc
