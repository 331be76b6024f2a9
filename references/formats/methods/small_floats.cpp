// The methods of FP8 and FP4 whose configs are one scheme and a list of globs: transformers' "fp8",
// "fbgemm_fp8", "mxfp4" and "bitsandbytes", MiniMax's "mxfp8", and NVIDIA's ModelOpt.

#include "references/base/text.hpp"
#include "references/formats/methods/selection.hpp"

namespace qc {
namespace {

/// transformers leaves out everything below a module that it leaves out.
void match_with_children(const JsonView& item, ModuleSelection& selection) {
  selection.match_glob_or_segments(item);
  if (has_wildcard(item.text())) selection.match(Syntax::kGlob, item.text() + ".*", item);
}

void select_mxfp4(const JsonView& config, ModuleSelection& selection) {
  selection.reach = Reach::kExperts;
  selection.read_exclusions({"modules_to_not_convert", "ignored_layers"},
                            [&](const JsonView& item) { match_with_children(item, selection); });
  selection.default_rule = selection.add_rule(config);
}

void select_fbgemm(const JsonView& config, ModuleSelection& selection) {
  selection.reader = "transformers";
  selection.read_exclusions(
      {"modules_to_not_convert", "ignored_layers"}, [&](const JsonView& item) {
        Entry& entry = selection.entries.back();
        const std::string& text = entry.text;
        const bool regex =
            text.find_first_of(R"(*?[(|^$\+{)") != std::string::npos && is_regex(text);
        if (regex || has_wildcard(text)) {
          entry.read_as = regex ? Entry::ReadAs::kRegex : Entry::ReadAs::kBrokenRegex;
          entry.rank = Entry::kUnportable;
        }
        if (!regex) return match_with_children(item, selection);
        // transformers matches from the start of a name to the end of any of its segments.
        const std::string whole = text.find('|') == std::string::npos ? text : "(?:" + text + ")";
        selection.match(Syntax::kRegex, whole + R"((?:(?<=\.)|(?=\.|$)))", item);
      });
  selection.default_rule = selection.add_rule(config);
}

/// ModelOpt's table of modules, each with its algorithm.
void read_quantized_layers(const JsonView& config, ModuleSelection& selection) {
  for (const auto& [name, layer] : within_limit(config["quantized_layers"]).members()) {
    selection.add_entry(
        {"quantized_layers", name, selection.add_rule(kModelOptMethod, layer, name)});
    selection.match(Syntax::kExact, name, layer);
  }
}

void select_fp8(const JsonView& config, ModuleSelection& selection) {
  select_fbgemm(config, selection);
  if (config["weight_scale_semantics"].present()) {
    selection.not_checked(
        "GPTQModel's weight_scale_semantics says whether scales multiply or divide. Whether an "
        "engine reads it is not checked.");
  }
  if (config["kv_cache_scheme"].is_text() && config["kv_cache_scheme"].text() == "static")
    selection.cache_key = "kv_cache_scheme";
  // ModelOpt quantizes the experts of an FP8 model again, and leaves the rest as it is.
  if (config["quantized_layers"].is_object()) read_quantized_layers(config, selection);
  const std::string type = config.or_else(selection.text_config)["expert_dtype"].text_or("fp8");
  if (type == "fp8") return;
  if (type == "fp4") {
    const Outline outline{.id = "expert_dtype fp4",
                          .bits = 4,
                          .words = {DType::kI8, DType::kU8},
                          .group_size = kMxFp4.group_size,
                          .tables = {"weight_scale_inv"},
                          .table_types = {DType::kF8E8M0, DType::kU8, DType::kF32}};
    selection.experts_rule =
        &selection.rules.emplace_back(Rule{.fp4_experts = true, .outline = outline});
    return;
  }
  selection.experts_rule = &selection.rules.emplace_back(Rule{});
  selection.not_checked("The expert_dtype " + compact(type) +
                        " is not known, so the experts' types and shapes are not checked.");
}

void require_fp8(const JsonView& config) {
  require_keys(config, {kKeysOfAnyMethod,
                        "activation_scheme=dynamic|static fmt weight_block_size expert_dtype=fp8 "
                        "scale_fmt=float|ue8m0 act_per_tensor=false weight_per_tensor=false",
                        // GPTQModel's.
                        "bits=8 group_size=-1 sym=true desc_act=false pack_dtype "
                        "format=float8_e4m3fn checkpoint_format=float8_e4m3fn weight_scale_method "
                        "weight_scale_semantics=inverse|multiplier"});
  if (const JsonView semantics = config["weight_scale_semantics"];
      config["weight_scale_method"].present() && !semantics.present()) {
    semantics.reject("is missing, so the scales may multiply or divide");
  }
}

void require_fbgemm(const JsonView& config) {
  require_keys(config, {kKeysOfAnyMethod, "activation_scale_ub"});
}

void require_mxfp8(const JsonView& config) {
  require_keys(config, {kKeysOfAnyMethod, "activation_scheme=dynamic weight_block_size"});
}

void select_mxfp8(const JsonView& config, ModuleSelection& selection) {
  selection.read_exclusions({"ignored_layers", "modules_to_not_convert"},
                            [&](const JsonView& item) { match_with_children(item, selection); });
  selection.default_rule = selection.add_rule(config);
}

void require_bitsandbytes(const JsonView& config) {
  require_keys(config, {kKeysOfAnyMethod,
                        "load_in_8bit=false _load_in_8bit=false load_in_4bit _load_in_4bit "
                        "bnb_4bit_quant_type=nf4 bnb_4bit_quant_storage=uint8 "
                        "bnb_4bit_use_double_quant bnb_4bit_compute_dtype llm_int8_skip_modules "
                        "llm_int8_threshold llm_int8_has_fp16_weight "
                        "llm_int8_enable_fp32_cpu_offload"});
}

void select_bitsandbytes(const JsonView& config, ModuleSelection& selection) {
  // transformers replaces only modules of the class Linear.
  selection.skips_stacked_experts = true;
  selection.read_exclusions({"llm_int8_skip_modules"},
                            [&](const JsonView& item) { match_with_children(item, selection); });
  const bool in_bytes = config.first_of({"load_in_8bit", "_load_in_8bit"}).boolean_or(false) &&
                        !config["llm_int8_has_fp16_weight"].boolean_or(false);
  selection.default_rule = in_bytes ? selection.add_rule(Outline{.id = "LLM.int8()",
                                                                 .words = {DType::kI8},
                                                                 .tables = {"SCB"},
                                                                 .table_types = {DType::kF32}})
                                    : selection.add_rule(config);
}

bool implies_modelopt(const JsonView& settings) {
  return settings.first_of({"quant_algo", "kv_cache_quant_algo"}).present();
}

void require_modelopt(const JsonView& config) {
  constexpr std::string_view kScheme =
      "quant_algo group_size has_zero_point=false pre_quant_scale=false";
  require_keys(config, {kKeysOfAnyMethod, kScheme,
                        "quantization quantized_layers config_groups kv_cache_quantized_layers "
                        "kv_cache_schema_version kv_cache_deployment_supported"});
  for (const auto& [module, entry] : config["quantized_layers"].members())
    require_keys(entry, {kScheme});
}

std::vector<JsonView> modelopt_entries(const JsonView& config) {
  const std::vector<JsonView> listed = with_members(config["quantized_layers"]);
  return listed.empty() ? std::vector{config} : listed;
}

void select_modelopt(const JsonView& config, ModuleSelection& selection) {
  // Releases that write no config_groups also leave routers, towers and the head out of the list.
  selection.quantizes_head = config["config_groups"].present();
  if (selection.quantizes_head) selection.reach = Reach::kEveryLinear;
  selection.read_exclusions({"exclude_modules", "ignore"},
                            [&](const JsonView& item) { selection.match_glob_or_segments(item); });
  if (config["quantized_layers"].size() == 0) selection.default_rule = selection.add_rule(config);
  read_quantized_layers(config, selection);
  for (const char* key : {"kv_cache_scheme", "kv_cache_quant_algo"}) {
    if (config[key].present() &&
        !(config[key].is_text() && lower_case(config[key].text()) == "none"))
      selection.cache_key = key;
  }
}

}  // namespace

constexpr Method kFp8Method{.id = "fp8", .require_known = require_fp8, .select = select_fp8};

constexpr Method kFbgemmMethod{
    .id = "fbgemm_fp8", .require_known = require_fbgemm, .select = select_fbgemm};

constexpr Method kMxFp4Method{
    .id = "mxfp4",
    .require_known = [](const JsonView& config) { require_keys(config, {kKeysOfAnyMethod}); },
    .select = select_mxfp4};

constexpr Method kMxFp8Method{
    .id = "mxfp8", .require_known = require_mxfp8, .select = select_mxfp8};

constexpr Method kBitsAndBytesMethod{
    .id = "bitsandbytes", .require_known = require_bitsandbytes, .select = select_bitsandbytes};

constexpr Method kModelOptMethod{.id = "modelopt",
                                 .sidecar = "hf_quant_config.json",
                                 .implied_by = implies_modelopt,
                                 .require_known = require_modelopt,
                                 .scheme_entries = modelopt_entries,
                                 .select = select_modelopt};

bool scales_divide(const JsonView& config) {
  return lower_case(config["weight_scale_semantics"].text_or("")) == "inverse";
}

}  // namespace qc
