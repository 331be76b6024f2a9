// An input is a GGUF file, or the start of one.

#include <cstdint>

#include "references/base/files.hpp"
#include "references/formats/gguf.hpp"
#include "suites/selftest/fuzz/support.hpp"
#include "suites/tools/audit/checks.hpp"
#include "suites/tools/audit/values/value_checks.hpp"

namespace qc::fuzz {
namespace {

constexpr std::uintmax_t kExtendedBytes = 4 << 20;
constexpr Index kLongestRowToDecode = 4096;

void read_and_audit(const std::filesystem::path& path) {
  const GgufFile file(path);
  audit::Findings findings;
  audit::check_gguf(file, kRanks, findings);
  audit::ReadProgress progress([](Index, Index) {});
  audit::check_gguf_values(file, progress, findings);
  findings.text();
  compact(findings.json());
  for (const GgufTensor& tensor : file.tensors()) {
    if (tensor.decodable() && tensor.stored.size() > 0 &&
        tensor.shape.back() <= kLongestRowToDecode)
      tensor.rows({tensor.stored.shape().front() - 1, 1})->dequantize();
  }
}

}  // namespace

void try_input(std::string_view input, const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "model.gguf";
  write_file(path, input);
  allow_refusal([&] { read_and_audit(path); });
  // Again with zeros after it, so that a short input can describe whole matrices.
  std::filesystem::resize_file(path, kExtendedBytes);
  read_and_audit(path);
}

}  // namespace qc::fuzz
