#include <algorithm>

#include <fmt/format.h>

#include "generators/files/output_folder.hpp"
#include "generators/layouts/encoder.hpp"
#include "generators/model/answers.hpp"
#include "generators/model/gguf_model.hpp"
#include "generators/model/real_structure.hpp"
#include "generators/model/space.hpp"
#include "references/base/files.hpp"
#include "references/base/input_error.hpp"
#include "references/base/lookup.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

std::string shapes_that_fit(const std::string& layout) {
  std::vector<std::string_view> ids;
  for (const ExcludeShape& shape : exclude_shapes()) {
    if (shape.fits(layout)) ids.push_back(shape.id);
  }
  return fmt::format("{}", fmt::join(ids, ", "));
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

  std::vector<Option> options() override {
    return {
        {"--layout NAME", &layout_, "From `list layouts`", true},
        {"--exclude SHAPE", &exclude_, "From `list exclude-shapes`. Default: the layout's usual"},
        {"--family NAME", &family_, "From `list families`. Default: the first that fits"},
        {"--shapes-from CONFIG", &config_, "Take names, layers and experts from a real config"},
        {"--seed N", &seed_, "Default: 0"},
        {"--out DIR", &out_, "New, empty, or written by this command before", true},
    };
  }

  ExitStatus run(const Output& output) override {
    require_name(layout_, ids_of(encoders(), gguf_layouts()), "layout");
    if (is_gguf_layout(layout_)) return run_for_gguf(output);
    if (!family_.empty() && !config_.empty())
      throw InputError("generate takes either --family or --shapes-from");
    std::optional<RealStructure> real;
    if (!config_.empty()) real.emplace(config_);
    const GeneratedModel model(chosen_case(real));
    const TemporaryDirectory written;
    write_with_answers(written.path(), model);
    replace_generated_files(out_, written.path(), {config_});

    const auto differences = real ? real->differences : std::vector<std::string>();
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

  ModelCase chosen_case(const std::optional<RealStructure>& real) const {
    const Scheme& scheme = encoder_of(layout_).schemes.front();
    if (!scheme.quantized()) {
      throw InputError(
          "float is the layout of excluded modules. For a model with no others, use --layout "
          "compressed-tensors-int4 --exclude class-names");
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
    if (real) real->apply_to(result.shape);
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
    if (!family_.empty()) return find_by_id(model_families(), family_, "model family");
    // With experts if it can be, so that `run --checkpoint` and `reference` have a layer to read.
    const ModelFamily& usual = model_family("qwen3_moe");
    if (exclude.fits(layout_, usual)) return usual;
    return *std::ranges::find_if(
        model_families(), [&](const ModelFamily& family) { return exclude.fits(layout_, family); });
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
