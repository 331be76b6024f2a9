// The operations that report which kernels an architecture gets.

#include "builtin/dispatch/architectures.hpp"
#include "builtin/linear/block_matmul.hpp"
#include "builtin/support/call.hpp"
#include "runtime/device.hpp"

namespace builtin {
namespace {

void admits(Call& call) {
  const std::string architecture = call.text("arch");
  call.fact("matmul", matmul_admits(architecture) ? "1" : "0");
  call.fact("attention", attention_admits(architecture) ? "1" : "0");
}

void launches(Call& call) {
  for (const kquant::Format& format : kquant::formats())
    call.fact(std::string(format.name), std::to_string(kquant::wmma_launches(format.type)));
}

void native_type(Call& call) {
  call.fact("fp8_type", native_type_of(call.text("arch")));
}

void register_operations(Registry& registry) {
  registry.offer<admits>("kquant.admits");
  registry.offer<launches>("kquant.launches");
  registry.offer<native_type>("fp8.native_type");

  // What the gates are meant to do. None of it is read from them.
  registry.declare("kquant.wmma_types", "q4_k q6_k");
  registry.declare("kquant.matmul_archs", "gfx1100 gfx1200 gfx1201");
  registry.declare("kquant.attention_archs", "gfx1200* gfx1201*");
  registry.declare("kquant.scalar_switch", std::string(kWmmaSwitch) + "=0");
  registry.declare("kquant.arch", runtime::device().architecture);
  if (runtime::device().backend != "rocm")
    registry.declare("kquant.emulates", "gfx1100 gfx1201 gfx1101 gfx1030 gfx1152 gfx942");
}

const Family kFamily(register_operations);

}  // namespace
}  // namespace builtin
