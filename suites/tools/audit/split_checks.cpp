#include <map>
#include <set>

#include <fmt/core.h>

#include "suites/tools/audit/checks.hpp"

namespace qc::audit {
namespace {

/// The size of a module's matrix, in the scheme that it is stored in.
std::optional<MatrixSize> size_of_module(const Model& model, const Module& module,
                                         const Scheme& scheme) {
  if (model.evidence != Evidence::kHeaders) {
    return model.usual_size(module);
  }
  const Slice slice(module, scheme);
  std::optional<MatrixSize> size = slice.size();
  // Some architectures stack their experts inputs first, and only the hidden size tells.
  if (size && slice.experts() > 0) {
    const bool by_inputs = module.place.split == Split::kInputs;
    const Index hidden = model.architecture.hidden();
    if ((by_inputs ? size->rows : size->cols) != hidden) return Slice(module, scheme, true).size();
  }
  return size;
}

/// False if its size is not known.
bool check_matrix(const Model& model, const Module& module, const Scheme& scheme,
                  Findings& findings) {
  const std::optional<MatrixSize> size = size_of_module(model, module, scheme);
  if (!size) return false;
  const bool by_inputs = module.place.split == Split::kInputs;
  const char* side = by_inputs ? "inputs" : "outputs";
  const std::string whole = to_string(Shape{size->rows, size->cols});
  // A tower can be copied to every rank, and engines pad gpt-oss's experts.
  const bool avoidable =
      module.place.region != Region::kText || model.selection.reach == Reach::kExperts;
  const auto report = [&](std::string message) {
    if (avoidable) message += " An engine may pad it, copy it, or not load it.";
    findings.add({avoidable ? Severity::kWarning : Severity::kError, "split", module.name(),
                  std::move(message)});
  };

  const std::optional<MatrixSize> share = model.share_of(module, *size);
  if (!share) {
    report(fmt::format("{} the {} {} of {} do not divide among {} ranks.",
                       model.describe_share(module),
                       by_inputs ? size->cols : size->rows / module.place.parts, side, whole,
                       model.pieces_of(module)));
    return true;
  }
  const MatrixSize alignment = decoder_of(scheme.layout).alignment(scheme);
  const Index held = by_inputs ? share->cols : share->rows;
  const Index unit = by_inputs ? alignment.cols : alignment.rows;
  if (held % unit == 0) return true;
  const bool by_scales =
      unit == (by_inputs ? scheme.weights.group_size : scheme.weights.block_rows);
  report(fmt::format("{} a rank holds {} of {}, and {} {} are no multiple of the {} that {} in {}.",
                     model.describe_share(module), to_string(Shape{share->rows, share->cols}),
                     whole, held, side, unit,
                     by_scales ? "share a group's scale" : "are packed together", scheme.layout));
  return true;
}

void check_heads(const Model& model, Findings& findings) {
  const Index tp = model.ranks.tp;
  const Index heads = model.architecture.heads();
  const Index shared = model.architecture.key_value_heads();
  if (heads == 0 || shared == 0) {
    findings.not_checked("The config gives no number of attention heads to divide by --tp.");
    return;
  }
  const auto first_named = [&](std::string_view name) {
    for (const Module& module : model.modules) {
      if (module.place.region == Region::kText && last_segment(module.name()) == name)
        return module.name();
    }
    return std::string();
  };
  if (heads % tp != 0) {
    findings.error("split", first_named("o_proj"),
                   fmt::format("At --tp {0} the {1} attention heads do not divide among {0} ranks.",
                               tp, heads));
  } else if (shared % tp != 0 && tp % shared != 0) {
    findings.error("split", first_named("k_proj"),
                   fmt::format("At --tp {0} the {1} key-value heads can be neither divided among "
                               "{0} ranks nor copied evenly to them.",
                               tp, shared));
  }
}

void check_experts(const Model& model, Findings& findings) {
  // For each layer, its experts: by their names, or by the first dimension where they are stacked.
  std::map<std::string, std::set<std::string_view>> named;
  std::map<std::string, Index> counts;
  for (const Module& module : model.modules) {
    if (!module.place.of_experts) continue;
    const std::string& layer = module.place.fusion->name;
    const std::string_view expert =
        std::string_view(module.name()).substr(0, module.name().rfind('.'));
    const StoredTensor* weights = module.weights();
    if (expert != layer) {
      named[layer].insert(expert);
    } else if (weights != nullptr && weights->header && weights->header->shape.size() > 2) {
      counts[layer] = weights->header->shape.front();
    }
  }
  for (const auto& [layer, experts] : named) counts[layer] = std::ssize(experts);
  if (counts.empty() && model.architecture.experts() > 0) counts[""] = model.architecture.experts();
  if (counts.empty()) findings.not_checked("No experts were found for --ep to share out.");

  const Index ep = model.ranks.ep;
  for (const auto& [layer, count] : counts) {
    if (count % ep == 0) continue;
    findings.error("split", layer,
                   fmt::format("At --ep {0} the {1} experts do not divide among {0} ranks: some "
                               "would hold {2}, and others {3}.",
                               ep, count, count / ep + 1, count / ep));
  }
}

void check_matrices(const Model& model, Findings& findings) {
  const Scheme plain;
  const bool assumed = model.evidence == Evidence::kConfig;
  bool checked_any = false;
  std::set<std::string> unchecked;
  // Engines can copy a tower or leave out a draft layer, so a pass does not rest on those.
  std::set<std::string> avoidable;
  for (const Module& module : model.modules) {
    if (!module.place.may_be_linear() || (!assumed && module.storage == Storage::kNothing))
      continue;
    const bool quantized =
        assumed ? module.decision.quantizes() : module.storage == Storage::kPacked;
    const bool is_text = module.place.region == Region::kText;
    bool checked = !quantized || module.place.split != Split::kUnknown;
    if (model.pieces_of(module) > 1 && (quantized || is_text)) {
      const bool reached = model.selection.reach != Reach::kExperts || module.place.of_experts;
      const Scheme* scheme = quantized && reached ? module.scheme() : &plain;
      // Whatever its format, a module's assumed size must at least divide.
      const bool sized = (scheme != nullptr || assumed) &&
                         check_matrix(model, module, scheme != nullptr ? *scheme : plain, findings);
      checked = sized && scheme != nullptr;
      checked_any = checked_any || (checked && is_text);
    }
    if (!checked) (is_text ? unchecked : avoidable).insert(without_numbers(module.name()));
  }
  const auto listing = [](const std::set<std::string>& names) {
    return "How --tp splits these modules is not known: " + some_of({names.begin(), names.end()}) +
           ".";
  };
  if (!avoidable.empty()) findings.note_limit(listing(avoidable));
  if (!unchecked.empty()) {
    findings.not_checked(listing(unchecked));
  } else if (!checked_any) {
    findings.not_checked("No module is known whose size --tp could be checked against.");
  }
}

}  // namespace

void check_splits(const Model& model, Findings& findings) {
  if (model.ranks.ep > 1) check_experts(model, findings);
  if (model.ranks.tp == 1) return;
  check_heads(model, findings);
  check_matrices(model, findings);
}

}  // namespace qc::audit
