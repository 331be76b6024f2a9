#include <algorithm>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include "references/base/input_error.hpp"
#include "references/base/text.hpp"
#include "references/formats/gguf.hpp"
#include "suites/tools/cli/command.hpp"
#include "suites/tools/cli/status_line.hpp"
#include "suites/tools/compare/comparison.hpp"
#include "suites/tools/compare/report.hpp"
#include "suites/tools/compare/summary.hpp"
#include "suites/tools/compare/verdicts.hpp"

namespace qc {
namespace {

std::vector<compare::Outcome> compare_with_progress(compare::Pairing& pairing, Index weights) {
  StatusLine line;
  std::mutex mutex;
  double done = 0;
  return compare::compare_pairs(pairing, [&](Index more) {
    const std::scoped_lock lock(mutex);
    done += more;
    line.show(done / weights, [&] {
      return fmt::format("compared {:.1f} of {:.1f} billion weights", done / 1e9, weights / 1e9);
    });
  });
}

compare::Catalog catalog_of(const std::string& path) {
  const std::optional<std::filesystem::path> gguf = gguf_file_at(path);
  return gguf ? compare::gguf_catalog(*gguf) : compare::safetensors_catalog(path);
}

bool is_quantized(const compare::Catalog& model) {
  return std::ranges::any_of(model.parameters, [](const compare::Parameter& parameter) {
    return parameter.precision.quantized || !parameter.unreadable.empty();
  });
}

class CompareCommand final : public Command {
 public:
  Help help() const override {
    return {"compare",
            "Name the modules of a quantized model that differ from its original by more than "
            "quantization explains",
            {"compare ./model ./original", "compare ./model ./original --report comparison"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("QUANTIZED", quantized_,
                   "A checkpoint's folder, its Hugging Face cache folder, or a GGUF file")
        ->required();
    app.add_option("FLOAT", float_, "The model that it was made from, in any of those forms")
        ->required();
    app.add_option("--report", report_,
                   "Draw the error by layer and module, in this folder or this .html file")
        ->type_name("DIR");
  }

  ExitStatus run(const Output& output) override {
    compare::Catalog quantized = catalog_of(quantized_);
    compare::Catalog original = catalog_of(float_);
    require_an_original(quantized, original);
    const bool requantized = is_quantized(original);
    std::vector<std::filesystem::path> inputs = quantized.inputs;
    inputs.insert(inputs.end(), original.inputs.begin(), original.inputs.end());
    std::optional<compare::Report> report;
    if (!report_.empty()) report.emplace(report_, inputs);

    compare::Pairing pairing = compare::pair_up(std::move(quantized), std::move(original));
    Index weights = 0;
    std::set<std::string_view> modules;
    for (const compare::Pair& pair : pairing.pairs) {
      weights += pair.original.size();
      modules.insert(pair.stored.module);
    }
    std::vector<compare::Outcome> outcomes = compare_with_progress(pairing, weights);
    compare::weigh_outcomes(pairing, outcomes);
    audit::Findings findings = compare::findings_of(pairing, outcomes);
    if (requantized)
      findings.note_limit("The original is itself quantized. Any damage that it has is not seen.");

    const Index errors = findings.count(audit::Severity::kError);
    const Index warnings = findings.count(audit::Severity::kWarning);
    const std::vector<std::string> unchecked = findings.unchecked();
    const Json summary{{"quantized", quantized_},
                       {"float", float_},
                       {"errors", errors},
                       {"warnings", warnings},
                       {"compared_modules", modules.size()},
                       {"weights", weights},
                       {"not_checked", unchecked},
                       {"findings", findings.json()}};
    if (report) report->write(summary, pairing, outcomes);
    output.text(fmt::format("{}{}{} compared: {}, {}\n", findings.text(),
                            errors + warnings > 0 ? "\n" : "",
                            counted(std::ssize(modules), "module"), counted(errors, "error"),
                            counted(warnings, "warning")));
    output.json(summary);
    if (errors > 0) return ExitStatus::kFailed;
    if (unchecked.empty()) return ExitStatus::kHeld;
    output.text("Not a pass: see the findings marked not-checked.\n");
    return ExitStatus::kNothingRan;
  }

 private:
  void require_an_original(const compare::Catalog& quantized,
                           const compare::Catalog& original) const {
    std::error_code ignored;
    if (std::filesystem::equivalent(quantized.inputs.front(), original.inputs.front(), ignored))
      throw InputError(float_, "is given twice; FLOAT is the model that was quantized");
    if (is_quantized(original) && !is_quantized(quantized)) {
      throw InputError(float_, fmt::format("is quantized, and {} is not; give the quantized model "
                                           "first",
                                           quantized_));
    }
  }

  std::string quantized_;
  std::string float_;
  std::string report_;
};

const RegisteredCommand kRegistered(make_command<CompareCommand>);

}  // namespace
}  // namespace qc
