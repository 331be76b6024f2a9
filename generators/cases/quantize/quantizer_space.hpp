#pragma once

#include <memory>
#include <string>
#include <vector>

#include "generators/cases/quantize/quantizer_case.hpp"
#include "generators/space/case_space.hpp"

namespace qc {

/// What one `quantize` operation is declared to support. docs/operations/quantize.md has the
/// meanings.
struct QuantizerSupport {
  QuantizerKind operation;
  std::vector<std::string> formats;
  std::vector<DType> dtypes;
  std::vector<Packing> packings;
  std::vector<ScaleForm> scale_forms;
  Index size_multiple = 1;
  bool residual = false;
  bool partial_group = false;
};

/// A run has each format with each kind of data, each packing and each form of scales.
std::unique_ptr<CaseSpace> quantizer_cases(QuantizerSupport support, Tier tier);

}  // namespace qc
