// Each check compares one aspect of a Model with its config. docs/audit.md lists their findings.
#pragma once

#include "references/formats/gguf.hpp"
#include "suites/harness/worker/implementation.hpp"
#include "suites/tools/audit/model.hpp"

namespace qc::audit {

/// Float modules that the config quantizes, and packed ones that it does not.
void check_exclusions(const Model& model, Findings& findings);
/// Entries that match nothing, or that engines do not read.
void check_entries(const Model& model, Findings& findings);
/// Fused modules whose shards are not quantized alike.
void check_fusions(const Model& model, Findings& findings);
/// Missing or misshapen codes, scales and zero points. Then check_size() for each sound module.
void check_tensors(const Model& model, Findings& findings);
/// A matrix of a known architecture that has another size than the config gives it.
void check_size(const Model& model, const Module& module, Findings& findings);
/// What the model must have and lacks, and names that no engine would map.
void check_completeness(const Model& model, Findings& findings);
/// Sizes that the ranks cannot share.
void check_splits(const Model& model, Findings& findings);

/// Asks an engine what it would quantize, and reports each disagreement with the tensors on disk.
/// Throws InputError if it cannot be asked.
void check_engine(const Model& model, const std::filesystem::path& checkpoint,
                  Implementation& engine, Findings& findings);

struct ModuleCounts {
  Index quantized = 0;
  Index floats = 0;
};

/// Compares a GGUF model's tensors with its metadata, with each other and with the ranks. If the
/// file is one part of a split model, it reads the others too. docs/gguf.md lists the findings.
ModuleCounts check_gguf(const GgufFile& file, Ranks ranks, Findings& findings);

}  // namespace qc::audit
