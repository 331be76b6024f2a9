// The checks that compare a GGUF model's tensors with its metadata. check_gguf() calls them.
#pragma once

#include <string>
#include <string_view>

#include "references/formats/gguf_parts.hpp"
#include "suites/tools/audit/findings.hpp"

namespace qc::audit {

inline constexpr std::string_view kGgufWeightSuffix = ".weight";

/// "blk.0.attn_q" for "blk.0.attn_q.weight".
std::string gguf_module_of(std::string_view tensor);
/// Whether each layer of the file's architecture is known to have attention and a gated
/// feed-forward block, of the sizes in the metadata. `first` is the part that has the metadata.
bool has_plain_layers(const GgufFile& first);

/// The layers, and what each needs. All parts must be there.
void check_gguf_layers(const GgufParts& parts, Findings& findings);
/// A tensor that has another size than the metadata gives it.
void check_gguf_size(const GgufFile& first, const GgufTensor& tensor, Findings& findings);

}  // namespace qc::audit
