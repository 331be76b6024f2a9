/* What the stand-in for the HIP runtime exports besides HIP's own functions.
 *
 * Open lib/quantcheck/hip/libquantcheck-hip.so with RTLD_GLOBAL, call qc_interpreter_start, and
 * then load code that is linked against HIP. Its kernels run on the interpreter, and each launch
 * has ended when it returns. Any thread may call these functions. docs/interpreter.md says more.
 */
#ifndef QUANTCHECK_INTERPRETER_H
#define QUANTCHECK_INTERPRETER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Why a kernel or a runtime call was stopped. */
enum qc_interpreter_stop {
  QC_INTERPRETER_NO_STOP = 0,
  /* Our limit, and not the kernel's fault: an unknown instruction, modifier or runtime call. */
  QC_INTERPRETER_UNSUPPORTED = 1,
  /* An access outside every allocation, a result that depends on unwritten LDS, or a trap. */
  QC_INTERPRETER_FAULT = 2,
  /* A kernel that never ends. */
  QC_INTERPRETER_HANG = 3
};

/* Becomes one device of the architecture: gfx1100, gfx1201, gfx942 or gfx950. From now on this
 * process's libamdhip64, of any usual soname, is the stand-in. Returns NULL, or why it cannot
 * start. Without this call, the first HIP call takes the architecture from $QUANTCHECK_EMULATE. */
const char* qc_interpreter_start(const char* architecture);

/* Returns the first stop since the last call, and forgets it. Until then, launches fail as they do
 * on a GPU that has faulted. `*message` is valid until the next call. `message` may be NULL. */
enum qc_interpreter_stop qc_interpreter_take_stop(const char** message);

/* Has `handler` called at that first stop, before the HIP call returns its error, since much code
 * aborts on an error. The handler need not return. Without one, the message goes to stderr. */
void qc_interpreter_on_stop(void (*handler)(enum qc_interpreter_stop stop, const char* message,
                                            void* context),
                            void* context);

/* Lets kernels read and write host memory, until it is unregistered by the same address. Ranges may
 * overlap, and may be registered more than once. */
void qc_interpreter_register_memory(const void* address, size_t bytes);
void qc_interpreter_unregister_memory(const void* address);

/* Calls `visit` with how often waves have executed each mnemonic of each kernel since the last
 * call. Mnemonics lack the suffixes _e32, _e64, _dpp and _sdwa. `visit` may be NULL. */
void qc_interpreter_take_counts(void (*visit)(const char* kernel, const char* mnemonic,
                                              uint64_t count, void* context),
                                void* context);

/* Calls `visit` once for each reason why an instruction of a code object, or of a bundle's code for
 * this architecture, could not be run. Nothing is executed. Returns NULL, or why it is unreadable.
 */
const char* qc_interpreter_find_unsupported(const void* image, size_t bytes,
                                            void (*visit)(const char* reason, void* context),
                                            void* context);

/* A workgroup that executes more wave instructions than this is a hang. The default is 10^9. A
 * kernel whose state repeats is a hang at once. */
void qc_interpreter_set_instruction_limit(uint64_t instructions);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
