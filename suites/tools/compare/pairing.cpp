#include "suites/tools/compare/pairing.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include <fmt/core.h>

#include "references/base/text.hpp"
#include "suites/tools/compare/keys.hpp"

namespace qc::compare {
namespace {

/// Puts layer 2 before layer 10.
struct ByNumbers {
  bool operator()(const std::string& a, const std::string& b) const {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

using Parameters = std::map<std::string, Parameter, ByNumbers>;

struct Heads {
  Index query = 0;
  Index key_value = 0;
};

Parameter share_of(Parameter fused, std::string_view projection, Range rows, Index step = 1) {
  fused.key = sibling_of(fused.key, projection);
  fused.part.append(fused.part.empty() ? "" : ", ").append(projection);
  fused.values = picked_rows(std::move(fused.values), rows.count,
                             [=](Index row) { return rows.first + row * step; });
  return fused;
}

/// A module that cannot be read has no rows, and so have its shares.
std::vector<Parameter> unfused(Parameter whole, Heads heads, bool interleaved) {
  const Index rows = whole.values.rows;
  if (projection_of(whole.key) == "gate_up_proj" && rows % 2 == 0) {
    const Index step = interleaved ? 2 : 1;
    return {share_of(whole, "gate_proj", {0, rows / 2}, step),
            share_of(whole, "up_proj", {interleaved ? 1 : rows / 2, rows / 2}, step)};
  }
  // A tower's heads are not the language model's.
  if (heads.query == 0 || !whole.key.starts_with("layers.")) heads = {1, 1};
  const Index all_heads = heads.query + 2 * heads.key_value;
  if (projection_of(whole.key) != "qkv_proj" || rows % all_heads != 0) return {std::move(whole)};
  const Index keys = rows / all_heads * heads.key_value;
  return {share_of(whole, "q_proj", {0, rows - 2 * keys}),
          share_of(whole, "k_proj", {rows - 2 * keys, keys}),
          share_of(whole, "v_proj", {rows - keys, keys})};
}

Parameters by_key(Catalog& catalog, Heads heads) {
  Parameters found;
  for (Parameter& whole : catalog.parameters) {
    for (Parameter& parameter : unfused(std::move(whole), heads, catalog.interleaves_gate_up)) {
      // Two names may differ only in what a key leaves out.
      if (found.contains(parameter.key)) parameter.key = parameter.module + "." + parameter.key;
      const std::string key = parameter.key;
      found.emplace(key, std::move(parameter));
    }
  }
  catalog.parameters = {};
  return found;
}

/// Gives a model whose head is its embedding a head of that name, if the other model has one.
void untie(Parameters& model, bool ties_head, const Parameters& other) {
  const auto head = other.find(std::string(kHeadKey));
  const auto embedding = model.find(std::string(kEmbeddingKey));
  if (!ties_head || head == other.end() || embedding == model.end()) return;
  Parameter copy = embedding->second;
  copy.key = kHeadKey;
  copy.part = "as the output head";
  model.try_emplace(head->first, std::move(copy));
}

/// Under prefixes that are not known, names that are left over match by what follows the prefix.
void match_leftovers(const Parameters& quantized, Parameters& original) {
  const auto leftovers = [](const Parameters& model, const Parameters& other) {
    std::map<std::string, std::vector<std::string>> by_ending;
    for (const auto& [key, parameter] : model) {
      if (other.contains(key)) continue;
      const std::string_view layer = layer_name_of(key);
      const std::string_view prefix = block_of(layer.empty() ? key : block_of(layer));
      by_ending[key.substr(prefix.empty() ? 0 : prefix.size() + 1)].push_back(key);
    }
    return by_ending;
  };
  auto theirs = leftovers(original, quantized);
  for (const auto& [ending, keys] : leftovers(quantized, original)) {
    if (keys.size() != 1 || theirs[ending].size() != 1) continue;
    auto node = original.extract(theirs[ending].front());
    node.key() = keys.front();
    original.insert(std::move(node));
  }
}

/// Does to an original what llama.cpp's converter does, or with `undo`, the reverse.
Matrix converted(const Parameter& original, Conversion conversion, Heads heads, bool undo) {
  Matrix matrix = original.values;
  const std::string_view projection = projection_of(original.key);
  const Index count = projection == "q_proj"   ? heads.query
                      : projection == "k_proj" ? heads.key_value
                                               : 0;
  if (conversion.interleaves_heads && count != 0 && matrix.rows % (2 * count) == 0) {
    const Index head = matrix.rows / count;
    const Index turns = undo ? head / 2 : 2;
    return picked_rows(matrix, matrix.rows, [=](Index row) {
      return row - row % head + row % turns * (head / turns) + row % head / turns;
    });
  }
  if (conversion.adds_one_to_norms && original.key.ends_with("norm")) {
    matrix.open = [open = original.values.open, undo] {
      return [read = open(), undo](Index row, Values& values) {
        read(row, values);
        values += undo ? -1 : 1;
      };
    };
  }
  return matrix;
}

bool has_any(std::string_view text, std::string_view words) {
  return std::ranges::any_of(split(words, ' '), [&](std::string_view word) {
    return text.find(word) != std::string_view::npos;
  });
}

/// Tables that follow from the config, which some tools save and others do not.
bool is_derived(const Parameter& parameter) {
  return has_any(parameter.key, "inv_freq rope_freqs rope_factors masked_bias") ||
         (parameter.key.ends_with(kBias) && parameter.values.rows > 1 && parameter.values.cols > 1);
}

/// What calibration adds, and the biases of zero that some quantizers give every module.
bool is_added_by_quantizers(const Parameter& parameter, bool rotates) {
  if (!parameter.unreadable.empty()) return false;
  const std::string_view last = projection_of(parameter.key);
  if (has_any(last, "scale zero_point amax")) return true;
  if (rotates && has_any(last, "_input _output _attn _cache rotation hadamard")) return true;
  return parameter.key.ends_with(kBias) && parameter.values.flattened().isZero(0);
}

void not_checked(Pairing& pairing, std::string module, std::string message) {
  pairing.findings.push_back(
      {audit::Severity::kWarning, "not-checked", std::move(module), std::move(message)});
}

/// A module that is unreadable among its readable like is damaged. Otherwise its layout may be new.
void report_unreadable(const Parameters& model, bool understood, bool is_original,
                       Pairing& pairing) {
  std::map<std::string, std::pair<Index, Index>> unreadable_of_all;
  bool reads_any = false;
  for (const auto& [key, parameter] : model) {
    auto& [unreadable, all] = unreadable_of_all[role_of(key)];
    unreadable += parameter.unreadable.empty() ? 0 : 1;
    ++all;
    reads_any |= parameter.precision.quantized;
  }
  std::set<std::string> reported;
  for (const auto& [key, parameter] : model) {
    if (parameter.unreadable.empty() || !reported.insert(parameter.module).second) continue;
    const auto [unreadable, all] = unreadable_of_all[role_of(key)];
    const std::string message = fmt::format(
        "{} cannot be read: {}.", is_original ? "The original's" : "It", parameter.unreadable);
    if (understood && reads_any && (unreadable < all || all == 1)) {
      pairing.findings.push_back(
          {audit::Severity::kError, "unreadable", parameter.module, message});
    } else {
      not_checked(pairing, parameter.module, message);
    }
  }
}

void report_alone(const std::set<std::string>& modules, std::string_view has,
                  std::string_view lacks, Pairing& pairing) {
  for (const std::string& module : modules) {
    not_checked(pairing, module,
                fmt::format("The {} model has it, or a part of it, and the {} one has nothing to "
                            "compare that with.",
                            has, lacks));
  }
}

/// Vocabularies are padded to suit an engine.
void add_pair(Pair pair, Pairing& pairing) {
  Matrix& ours = pair.stored.values;
  Matrix& theirs = pair.original;
  // GGUF stores a matrix of one row as a vector.
  if (std::min(ours.rows, ours.cols) == 1 && ours.rows == theirs.cols && ours.cols == theirs.rows)
    theirs = transposed(theirs);
  const std::string sizes = fmt::format("It is [{}, {}], and the original is [{}, {}].", ours.rows,
                                        ours.cols, theirs.rows, theirs.cols);
  const bool by_token = pair.stored.key == kHeadKey || pair.stored.key == kEmbeddingKey;
  if (ours.cols != theirs.cols || (ours.rows != theirs.rows && !by_token)) {
    if (pairing.doubt.empty())
      pairing.misshapen.emplace_back(pair.stored, sizes);
    else
      not_checked(pairing, pair.stored.module, fmt::format("{} {}.", sizes, pairing.doubt));
    return;
  }
  if (ours.rows != theirs.rows) {
    not_checked(pairing, pair.stored.module, sizes + " Only the tokens of both are compared.");
    pairing.findings.back().allows_pass = ours.rows > theirs.rows;
    ours.rows = theirs.rows = std::min(ours.rows, theirs.rows);
  }
  pairing.pairs.push_back(std::move(pair));
}

std::string doubt_about(const Catalog& quantized, const Conversion& conversion) {
  if (quantized.rotation_sizes) return "The config declares a rotation that could not be repeated";
  if (!quantized.unknown_setting.empty()) return "The config has a setting that is not understood";
  return conversion.known ? "" : "How llama.cpp converts this architecture is not known";
}

}  // namespace

Pairing pair_up(Catalog quantized, Catalog original) {
  const Catalog& stated = original.heads != 0 ? original : quantized;
  const Heads heads{stated.heads,
                    stated.key_value_heads != 0 ? stated.key_value_heads : stated.heads};
  const bool across = quantized.conversion.has_value() != original.conversion.has_value();
  const Conversion conversion =
      across ? *(quantized.conversion ? quantized : original).conversion : Conversion();
  Parameters ours = by_key(quantized, heads);
  Parameters theirs = by_key(original, heads);
  match_leftovers(ours, theirs);
  untie(ours, quantized.ties_head, theirs);
  untie(theirs, original.ties_head, ours);

  Pairing pairing{.rotation_sizes = quantized.rotation_sizes,
                  .heads = heads.query,
                  .doubt = doubt_about(quantized, conversion)};
  if (!quantized.unknown_setting.empty())
    not_checked(pairing, "", fmt::format("In the config, {}.", quantized.unknown_setting));
  report_unreadable(ours, quantized.unknown_setting.empty() && !quantized.conversion, false,
                    pairing);
  report_unreadable(theirs, false, true, pairing);

  std::set<std::string> alone;
  for (auto& [key, stored] : ours) {
    const auto counterpart = theirs.extract(key);
    if (!stored.unreadable.empty() || is_derived(stored)) continue;
    if (!counterpart) {
      if (!is_added_by_quantizers(stored, quantized.rotation_sizes.has_value()))
        alone.insert(stored.module);
      if (key.ends_with("pre_quant_scale") || key.ends_with(".scales"))
        pairing.input_scales.push_back(std::move(stored));
    } else if (const Parameter& source = counterpart.mapped(); source.unreadable.empty()) {
      add_pair(
          {std::move(stored), converted(source, conversion, heads, original.conversion.has_value()),
           full_name(source)},
          pairing);
    }
  }
  report_alone(alone, "quantized", "float", pairing);
  alone.clear();
  for (const auto& [key, source] : theirs) {
    if (!is_derived(source) && !is_added_by_quantizers(source, false)) alone.insert(source.module);
  }
  report_alone(alone, "float", "quantized", pairing);
  return pairing;
}

std::string full_name(const Parameter& parameter) {
  return parameter.part.empty() ? parameter.module
                                : fmt::format("{} ({})", parameter.module, parameter.part);
}

}  // namespace qc::compare
