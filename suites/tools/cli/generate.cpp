#include <algorithm>

#include <fmt/format.h>

#include "generators/files/output_folder.hpp"
#include "generators/layouts/encoder.hpp"
#include "generators/model/answers.hpp"
#include "generators/model/gguf_model.hpp"
#include "generators/model/space.hpp"
#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/limits.hpp"
#include "references/base/lookup.hpp"
#include "references/model/model_spec.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;
using Size = ModelSpec::Size;

std::string shapes_that_fit(const std::string& layout) {
  std::vector<std::string_view> ids;
  for (const ExcludeShape& shape : exclude_shapes()) {
    if (shape.fits(layout)) ids.push_back(shape.id);
  }
  return fmt::format("{}", fmt::join(ids, ", "));
}

const ModelFamily& nearest_family(const ModelSpec& spec, std::string_view model_type) {
  const bool has_experts = spec.experts() != 0;
  for (const ModelFamily& family : generated_families()) {
    if (family.id == model_type && family.has_experts() == has_experts) return family;
  }
  if (has_experts && spec.has_latent_attention()) return model_family("deepseek_v3");
  if (spec.has_vision()) return model_family(has_experts ? "qwen3_vl_moe" : "qwen3_vl");
  if (!has_experts) return model_family("llama");
  if (spec.has_shared_experts()) return model_family("qwen2_moe");
  const ModelFamily& mixtral = model_family("mixtral");
  return spec.setting(Size::kExperts).key().ends_with(mixtral.experts_key)
             ? mixtral
             : model_family("qwen3_moe");
}

/// The names of a real model, and its numbers of layers and experts, with no widths. Adds to
/// `differences` where the generated model will differ.
ModelShape shape_like(const ModelConfig& config, std::vector<std::string>& differences) {
  const ModelSpec spec(config);
  const std::string model_type = config.root()["model_type"].text_or("");
  const ModelFamily& family = nearest_family(spec, model_type);
  ModelShape shape{&family, spec.layers()};
  if (shape.layers < 1 || shape.layers > limits::kGeneratedLayers)
    spec.required(Size::kLayers, limits::kGeneratedLayers);
  if (const JsonView& experts = spec.setting(Size::kExperts); experts.integer_or(0) != 0) {
    shape.experts = experts.integer_in(2, limits::kGeneratedExperts);
    shape.top_k = spec.required(Size::kTopK, shape.experts);
  }
  if (family.mixes_layers) {
    if (const JsonView& first = spec.setting(Size::kFirstDenseLayers); first.present())
      first.integer_in(0, shape.layers - 1);
    while (shape.dense_layers + 1 < shape.layers && !spec.has_experts_in(shape.dense_layers))
      ++shape.dense_layers;
  }
  for (Index layer = 0; layer < shape.layers; ++layer) {
    if (shape.has_experts_in(layer) == spec.has_experts_in(layer)) continue;
    differences.emplace_back("only the first layers can be dense: all the others have experts");
    break;
  }
  if (model_type != family.id) {
    differences.push_back(fmt::format("model type '{}' is not known: the names are those of {}",
                                      model_type, family.id));
  }
  if (spec.has_shared_experts() && family.shared.module.empty())
    differences.emplace_back("the shared experts are left out");
  if (spec.has_vision() && !family.has_vision)
    differences.emplace_back("the vision tower is left out");
  return shape;
}

class GenerateCommand final : public Command {
 public:
  Help help() const override {
    return {"generate",
            "Write a small checkpoint that real tools load, with its expected answers",
            {"generate --layout compressed-tensors-int4 --out model",
             "generate --layout quark-mxfp4 --exclude fused-names --family qwen3_vl --out model",
             "generate --layout fp8-block --shapes-from DeepSeek-V3/config.json --out model"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option("--layout", layout_, "From `list layouts`")->type_name("NAME")->required();
    app.add_option("--exclude", exclude_, "From `list exclude-shapes`. Default: the layout's usual")
        ->type_name("SHAPE");
    app.add_option("--family", family_, "From `list families`. Default: the first that fits")
        ->type_name("NAME");
    app.add_option("--shapes-from", config_, "Take names, layers and experts from a real config")
        ->type_name("CONFIG");
    app.add_option("--seed", seed_, "Default: 0")->type_name("N");
    app.add_option("--out", out_, "New, empty, or written by this command before")
        ->type_name("DIR")
        ->required();
  }

  ExitStatus run(const Output& output) override {
    require_name(layout_, ids_of(encoders(), gguf_layouts()), "layout");
    if (std::ranges::count(gguf_layouts(), layout_, &GgufLayout::id) != 0)
      return run_for_gguf(output);
    if (!family_.empty() && !config_.empty())
      throw InputError("generate takes either --family or --shapes-from");
    std::optional<ModelShape> real;
    std::vector<std::string> differences;
    if (!config_.empty()) real = shape_like(ModelConfig(config_), differences);
    const GeneratedModel model(chosen_case(real));
    const TemporaryDirectory written;
    write_with_answers(written.path(), model);
    replace_generated_files(out_, written.path(), {config_});

    for (const std::string& difference : differences) output.text("note: " + difference + "\n");
    const std::string description = to_string(model.model_case().params());
    output.text(fmt::format("wrote {}: {}\nexpected answers: {}\n", out_, description,
                            (out_ / kExpectedModules.parent_path()).string()));
    output.json(Json::object({{"out", out_}, {"case", description}, {"notes", differences}}));
    return ExitStatus::kHeld;
  }

 private:
  ExitStatus run_for_gguf(const Output& output) const {
    if (!exclude_.empty() || !family_.empty() || !config_.empty())
      throw InputError("a GGUF layout takes none of --exclude, --family and --shapes-from");
    const TemporaryDirectory written;
    const fs::path file =
        out_ / write_gguf_model(written.path(), layout_, seed_.value_or(0)).filename();
    replace_generated_files(out_, written.path(), {});
    output.text(fmt::format("wrote {}\nexpected answers: {}\n", file.string(),
                            (out_ / kExpectedOutputs).string()));
    output.json(Json{{"out", out_}, {"case", layout_}, {"notes", Json::array()}});
    return ExitStatus::kHeld;
  }

  ModelCase chosen_case(const std::optional<ModelShape>& real) const {
    const Scheme& scheme = encoder_of(layout_).schemes.front();
    if (!scheme.quantized()) {
      throw InputError(
          "float is the layout of excluded modules. For a model with no others, use --layout " +
          encoders().front().id + " --exclude class-names");
    }
    const ExcludeShape& exclude = chosen_shape();
    ModelCase result{.scheme = scheme, .exclude = std::string(exclude.id)};
    result.seed = seed_.value_or(0);
    result.shape = {real ? real->family : &chosen_family(exclude), kNearMissLayers};
    if (!exclude.fits(layout_, *result.shape.family)) {
      throw InputError(fmt::format("a {} model cannot be written in {} with exclude shape {}",
                                   result.shape.family->id, layout_, exclude.id));
    }
    result.fit_sizes();
    if (real) {
      result.shape.layers = real->layers;
      result.shape.dense_layers = real->dense_layers;
      result.shape.experts = real->experts;
      result.shape.top_k = real->top_k;
    }
    result.layer = std::clamp<Index>(1, result.shape.dense_layers, result.shape.layers - 1);
    result.float_layers = {result.layer};
    return result;
  }

  const ExcludeShape& chosen_shape() const {
    if (exclude_.empty()) {
      const ExcludeShape& usual = exclude_shape("exact-names");
      return usual.fits(layout_) ? usual : exclude_shape("globs");
    }
    const ExcludeShape& shape = find_by_id(exclude_shapes(), exclude_, "exclude shape");
    if (shape.fits(layout_)) return shape;
    throw InputError(fmt::format("a config of {} cannot hold exclude shape {}; it can hold: {}",
                                 layout_, exclude_, shapes_that_fit(layout_)));
  }

  const ModelFamily& chosen_family(const ExcludeShape& exclude) const {
    if (!family_.empty()) return find_by_id(generated_families(), family_, "model family");
    // With experts if it can be, so that `run --checkpoint` and `reference` have a layer to read.
    const ModelFamily& usual = model_family("qwen3_moe");
    if (exclude.fits(layout_, usual)) return usual;
    return *std::ranges::find_if(generated_families(), [&](const ModelFamily& family) {
      return exclude.fits(layout_, family);
    });
  }

  std::string layout_;
  std::string exclude_;
  std::string family_;
  std::string config_;
  std::optional<Index> seed_;
  std::string out_;
};

const RegisteredCommand kRegistered(make_command<GenerateCommand>);

}  // namespace
}  // namespace qc
