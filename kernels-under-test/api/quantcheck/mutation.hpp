// Known bugs as switches. Where the mistake was made, in host or device code, write
//
//   if (QC_MUTANT("gate-up-swapped")) std::swap(gate, up);          // a wrong step
//   QC_UNLESS_BUG("zero-points-dropped") register_zero_points();   // a dropped step
//
// QC_MUTANT is the constant `false` unless QUANTCHECK_HOOKS is defined. If it is, QC_MUTANT is true
// when `quantcheck run --mutant ID` selected that bug.
//
// A plug-in with hooks in HIP or CUDA kernels calls quantcheck::send_mutants_to_device() once it
// has chosen its device. This header needs C++17, and nothing else of quantcheck's.
#pragma once

#ifdef QUANTCHECK_HOOKS

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#if defined(__HIP__)
#include <hip/hip_runtime_api.h>
#endif

#if defined(__HIP__) || defined(__CUDACC__)
#define QC_HOST_AND_DEVICE __host__ __device__
#else
#define QC_HOST_AND_DEVICE
#endif

namespace quantcheck {
namespace detail {

/// FNV-1a, up to a comma. Device code compares numbers, not strings.
QC_HOST_AND_DEVICE constexpr std::uint64_t hash_of(const char* id) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (; *id != '\0' && *id != ','; ++id)
    hash = (hash ^ static_cast<unsigned char>(*id)) * 0x100000001B3U;
  return hash;
}

/// The worker process gets the selected ids in QUANTCHECK_MUTANTS, separated by commas.
inline std::vector<std::uint64_t> selected_hashes() {
  std::vector<std::uint64_t> hashes;
  const char* ids = std::getenv("QUANTCHECK_MUTANTS");
  for (const char* at = ids; at != nullptr && *at != '\0'; ++at) {
    if (at == ids || at[-1] == ',') hashes.push_back(hash_of(at));
  }
  return hashes;
}

/// `quantcheck mutate` learns from this file which hooks a test reaches.
inline void report_reached(const char* id) {
  const char* path = std::getenv("QUANTCHECK_HOOKS_REACHED");
  if (std::FILE* file = path == nullptr ? nullptr : std::fopen(path, "a")) {
    std::fprintf(file, "%s\n", id);
    std::fclose(file);
  }
}

inline bool look_up(const char* id) {
  report_reached(id);
  const std::vector<std::uint64_t> hashes = selected_hashes();
  // NOLINTNEXTLINE(modernize-use-ranges): this header is C++17.
  return std::count(hashes.begin(), hashes.end(), hash_of(id)) != 0;
}

template <std::uint64_t Hash>
bool selected_on_host(const char* id) {
  static const bool selected = look_up(id);
  return selected;
}

struct Selection {
  static constexpr std::size_t kCapacity = 64;
  std::size_t count;
  std::uint64_t hashes[kCapacity];
};

/// Device code is not linked across files, so each has its own copy of the selection to be sent.
inline std::vector<bool (*)(const Selection&)>& senders() {
  static std::vector<bool (*)(const Selection&)> of_each_file;
  return of_each_file;
}

#if defined(__HIP__) || defined(__CUDACC__)
static __constant__ Selection device_selection;

static bool send_to_this_file(const Selection& selection) {
  const void* symbol = &device_selection;
#if defined(__HIP__)
  return hipMemcpyToSymbol(symbol, &selection, sizeof selection) == hipSuccess;
#else
  return cudaMemcpyToSymbol(symbol, &selection, sizeof selection) == cudaSuccess;
#endif
}

[[maybe_unused]] static const bool kSenderListed = (senders().push_back(send_to_this_file), true);
#endif

template <std::uint64_t Hash>
QC_HOST_AND_DEVICE bool selected([[maybe_unused]] const char* id) {
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
  for (std::size_t i = 0; i < device_selection.count; ++i) {
    if (device_selection.hashes[i] == Hash) return true;
  }
  return false;
#else
  return selected_on_host<Hash>(id);
#endif
}

}  // namespace detail

/// False if the copy failed, or more than 64 bugs are selected.
[[nodiscard]] inline bool send_mutants_to_device() {
  detail::Selection selection{};
  for (const std::uint64_t hash : detail::selected_hashes()) {
    if (selection.count == detail::Selection::kCapacity) return false;
    selection.hashes[selection.count++] = hash;
  }
  bool sent = true;
  for (const auto send : detail::senders()) sent = sent && send(selection);
  return sent;
}

}  // namespace quantcheck

#undef QC_HOST_AND_DEVICE

#define QC_MUTANT(id) (::quantcheck::detail::selected<::quantcheck::detail::hash_of(id)>(id))

#else

namespace quantcheck {
[[nodiscard]] inline bool send_mutants_to_device() {
  return true;
}
}  // namespace quantcheck

#define QC_MUTANT(id) false

#endif

/// Runs the statement that follows, unless that bug is selected.
#define QC_UNLESS_BUG(id) \
  if (QC_MUTANT(id)) {    \
  } else
