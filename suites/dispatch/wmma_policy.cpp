#include "suites/dispatch/wmma_policy.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include <fmt/core.h>

#include "generators/cases/dispatch/architectures.hpp"

namespace qc {

WmmaPolicy::WmmaPolicy(const Declaration& declaration)
    : support_(declaration),
      types_(declaration.words("kquant.wmma_types")),
      architecture_(declaration.text("kquant.arch")),
      // A device's own name is well formed, so its stem decides.
      admits_device_(ArchitectureName(architecture_.substr(0, architecture_.find(':')),
                                      SuffixKind::kNone, Random(0))
                         .is_in(declaration.words("kquant.matmul_archs"))) {
  declaration.require({"kquant.matmul", "kquant.launches"});
  if (!is_declared(declaration))
    throw Skip("kquant.wmma_types, kquant.matmul_archs and kquant.arch are not all declared");
  for (const std::string& type : types_) {
    if (support_.has(block_type(type))) continue;
    throw InputError("the implementation declares " + type +
                     " in kquant.wmma_types, but not in kquant.types");
  }

  const std::string setting = declaration.text("kquant.scalar_switch");
  if (setting.empty()) return;
  const std::size_t equals = setting.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw InputError("the implementation declares kquant.scalar_switch as '" + setting +
                     "', which is not NAME=VALUE");
  }
  switch_name_ = setting.substr(0, equals);
  switch_value_ = setting.substr(equals + 1);
}

bool WmmaPolicy::is_declared(const Declaration& declaration) {
  return declaration.offers("kquant.launches") &&
         std::ranges::none_of(
             std::vector{"kquant.wmma_types", "kquant.matmul_archs", "kquant.arch"},
             [&](const char* key) { return declaration.words(key).empty(); });
}

std::optional<ImplementationSpec> WmmaPolicy::forced_scalar(ImplementationSpec spec) const {
  if (switch_name_.empty()) return std::nullopt;
  spec.environment[switch_name_] = switch_value_;
  return spec;
}

void WmmaPolicy::expect_launches(Trial& trial, const BlockType& type, Index tokens, Index outputs,
                                 const std::function<void()>& multiply) const {
  const std::map<std::string, Index> before = read_counters(trial);
  multiply();
  const std::optional<std::string> reason = obstacle(trial.spec(), type, tokens, outputs);
  const std::string product =
      fmt::format("a {} product of {} tokens by {} outputs", type.id, tokens, outputs);
  const std::map<std::string, Index> after = read_counters(trial);
  for (const std::string& counted : types_)
    trial.record(ExpectedCount{counted, counted == type.id && !reason});
  for (const auto& [counted, count] : after) {
    const Index launches = count - before.at(counted);
    if (counted == type.id && !reason) {
      trial.expect(
          launches > 0, FailureKind::kWrongChoice,
          fmt::format("{} launched no WMMA kernel, and should on {}", product, architecture_));
    } else {
      trial.expect(launches == 0, FailureKind::kWrongChoice,
                   fmt::format("{} launched the WMMA kernel for {}, though {}", product, counted,
                               reason.value_or("that is another type")));
    }
  }
}

std::optional<std::string> WmmaPolicy::obstacle(const ImplementationSpec& spec,
                                                const BlockType& type, Index tokens,
                                                Index outputs) const {
  if (is_forced_scalar(spec))
    return fmt::format("{}={} forces the scalar path", switch_name_, switch_value_);
  if (!admits_device_) return architecture_ + " is not in kquant.matmul_archs";
  if (std::ranges::count(types_, type.id) == 0)
    return fmt::format("{} is not in kquant.wmma_types", type.id);
  if (tokens < support_.tile_m || outputs < support_.tile_n)
    return fmt::format("it does not fill a tile of {} by {}", support_.tile_m, support_.tile_n);
  return std::nullopt;
}

bool WmmaPolicy::is_forced_scalar(const ImplementationSpec& spec) const {
  if (switch_name_.empty()) return false;
  if (const auto set = spec.environment.find(switch_name_); set != spec.environment.end())
    return set->second == switch_value_;
  // A worker inherits the user's environment.
  const char* inherited = std::getenv(switch_name_.c_str());
  return inherited != nullptr && inherited == switch_value_;
}

std::map<std::string, Index> WmmaPolicy::read_counters(Trial& trial) const {
  Settings facts = trial.invoke(Call("kquant.launches")).facts;
  std::map<std::string, Index> counters;
  for (const std::string& type : types_) {
    const std::string& text = facts[type];
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, counters[type]);
    trial.expect(error == std::errc() && stop == end, FailureKind::kError,
                 fmt::format("the fact {} is '{}', and should be a count", type, text));
  }
  return counters;
}

}  // namespace qc
