#include "suites/harness/host/fences.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace qc {
namespace {

const auto kPageBytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
/// For the signal handler, which can be given nothing.
const std::vector<Fence>* raised = nullptr;

/// The handler is reset on entry, so the access faults again and ends the process.
void name_the_fence(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  const auto* address = static_cast<const std::byte*>(fault->si_addr);
  for (const auto& [page, message] : *raised) {
    if (address < page || address >= page + kPageBytes) continue;
    if (::write(STDERR_FILENO, message.data(), message.size()) < 0) return;
  }
}

}  // namespace

RaisedFences::RaisedFences(const std::vector<Fence>& fences) : fences_(fences) {
  if (fences_.empty()) return;
  raised = &fences_;
  for (const Fence& fence : fences_) ::mprotect(fence.page, kPageBytes, PROT_NONE);
  struct sigaction action{};
  action.sa_sigaction = name_the_fence;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  ::sigaction(SIGSEGV, &action, &before_);
}

RaisedFences::~RaisedFences() {
  if (fences_.empty()) return;
  ::sigaction(SIGSEGV, &before_, nullptr);
  for (const Fence& fence : fences_) ::mprotect(fence.page, kPageBytes, PROT_READ | PROT_WRITE);
}

}  // namespace qc
