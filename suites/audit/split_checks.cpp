#include <map>
#include <set>

#include <fmt/core.h>

#include "suites/audit/checks.hpp"

namespace qc::audit {
namespace {

/// The size of a module's matrix, in the scheme that it is stored in.
std::optional<MatrixSize> size_of_module(const Model& model, const Module& module,
                                         const Scheme& scheme) {
  if (model.evidence != Evidence::kHeaders) {
    return model.architecture.usual_size(module.name(), module.place);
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

void check_matrix(const Model& model, const Module& module, const Scheme& scheme,
                  Findings& findings) {
  const std::optional<MatrixSize> size = size_of_module(model, module, scheme);
  if (!size) return;
  const bool by_inputs = module.place.split == Split::kInputs;
  const char* side = by_inputs ? "inputs" : "outputs";
  const std::string whole = to_string(Shape{size->rows, size->cols});
  // A tower can be copied to every rank, and engines pad gpt-oss's experts.
  const bool avoidable =
      module.place.region != Region::kText || model.selection.reach() == Reach::kExperts;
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
    return;
  }
  const MatrixSize alignment = decoder_of(scheme.layout).alignment(scheme);
  const Index held = by_inputs ? share->cols : share->rows;
  const Index unit = by_inputs ? alignment.cols : alignment.rows;
  if (held % unit == 0) return;
  const bool by_scales = unit == (by_inputs ? scheme.group_size : scheme.block_rows);
  report(fmt::format("{} a rank holds {} of {}, and {} {} are no multiple of the {} that {} in {}.",
                     model.describe_share(module), to_string(Shape{share->rows, share->cols}),
                     whole, held, side, unit,
                     by_scales ? "share a group's scale" : "are packed together", scheme.layout));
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

}  // namespace

void check_splits(const Model& model, Findings& findings) {
  if (model.ranks.ep > 1) check_experts(model, findings);
  if (model.ranks.tp == 1) return;
  check_heads(model, findings);

  const Scheme plain;
  std::set<std::string> unplaced;
  for (const Module& module : model.modules) {
    const bool assumed = model.evidence == Evidence::kConfig;
    const bool quantized =
        assumed ? module.decision.quantizes() : module.storage == Storage::kPacked;
    if (quantized && module.place.split == Split::kUnknown && module.place.may_be_linear()) {
      unplaced.insert(without_numbers(module.name()));
    }
    if (model.pieces_of(module) == 1 || !module.place.may_be_linear()) continue;
    if (quantized && module.scheme() != nullptr) {
      const bool reached = model.selection.reach() != Reach::kExperts || module.place.of_experts;
      check_matrix(model, module, reached ? *module.scheme() : plain, findings);
    } else if ((assumed || !quantized) && module.place.region == Region::kText) {
      check_matrix(model, module, plain, findings);
    }
  }
  if (!unplaced.empty()) {
    findings.not_checked("How --tp splits these modules is not known: " +
                         some_of({unplaced.begin(), unplaced.end()}) + ".");
  }
}

}  // namespace qc::audit
