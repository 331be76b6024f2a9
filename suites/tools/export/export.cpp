#include "suites/tools/export/export.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "generators/space/random.hpp"
#include "references/formats/safetensors.hpp"
#include "suites/harness/report/finding_text.hpp"
#include "suites/harness/worker/installation.hpp"
#include "suites/harness/worker/protocol.hpp"
#include "suites/tools/export/test_files.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// Enough backticks to close none that the text has.
std::string fence_for(const std::string& text, std::size_t least) {
  std::string fence(least, '`');
  while (text.find(fence) != std::string::npos) fence += '`';
  return fence;
}

std::string as_span(const std::string& text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  const std::string fence = fence_for(line, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", line);
}

std::string as_block(const std::string& text) {
  return fmt::format("{0}\n{1}\n{0}\n", fence_for(text, 3), printable(text));
}

std::string expectation_of(const Failure& failure) {
  if (failure.diagnosis.undeclared) return "a refusal, or the right result";
  switch (failure.kind) {
    case FailureKind::kWrongValues:
      return "every element lies within its error bound of a float64 reference";
    case FailureKind::kWrongLayout: return "the tensors have the layout that was asked for";
    case FailureKind::kWrongChoice: return "the choice that the checkpoint and the device call for";
    case FailureKind::kOutOfBoundsWrite:
    case FailureKind::kUnwrittenOutput:
    case FailureKind::kInputChanged:
    case FailureKind::kLateWrite:
      return "the call writes all of its outputs before it returns, and nothing else";
    default: return "the call succeeds, and gives the right result";
  }
}

std::string report_text(const Property& property, const Params& params,
                        const Implementation& implementation, const std::optional<Finding>& finding,
                        const std::string& command) {
  std::string text =
      fmt::format("### {}: {}\n\n", property.id, finding ? headline(finding->failure) : "passes");
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) text += fmt::format("- {}: {}\n", label, as_span(value));
  };
  const ImplementationSpec& spec = implementation.spec();
  const Declaration& declaration = implementation.declaration();
  const auto or_unknown = [](const std::string& value) {
    return value.empty() ? "not declared" : value;
  };
  add("Tested", spec.name);
  add("Version", or_unknown(declaration.text("version")));
  add("Device", spec.emulate.empty() ? or_unknown(declaration.text("device"))
                                     : spec.emulate + " machine code, emulated on the CPU");
  add("Architecture", declaration.text("architecture"));
  for (const auto& [name, value] : spec.options) add("Option", fmt::format("{}={}", name, value));
  for (const std::string& mutant : spec.mutants) add("Bug switched on", mutant);
  add("Case", to_string(params));
  if (finding) {
    const Diagnosis& diagnosis = finding->failure.diagnosis;
    add("Trigger", finding->trigger.empty() ? "not looked for" : finding->trigger);
    add("Kernel", diagnosis.kernel);
    add("Where", diagnosis.where);
    if (diagnosis.cause) add("Likely cause", diagnosis.cause->words);
    text += fmt::format("\nExpected: {}.\n\nActual, in {} of {} runs:\n\n{}",
                        expectation_of(finding->failure), finding->failing_runs, finding->runs,
                        as_block(finding->failure.what()));
  }
  return text + fmt::format("\nThe test was written by quantcheck {}, and {}:\n\n{}",
                            QUANTCHECK_VERSION,
                            spec.emulate.empty() ? "runs without it"
                                                 : "needs its interpreter only for want of a GPU",
                            as_block(command));
}

/// Files that are new are added. One that is there already must be the same.
std::vector<fs::path> add_files(const fs::path& source, const fs::path& folder) {
  std::vector<fs::path> names;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(source)) {
    if (file.is_regular_file()) names.push_back(file.path().lexically_relative(source));
  }
  std::ranges::sort(names);
  for (const fs::path& name : names) {
    if (is_taken(folder / name) && !holds(folder / name, contents_of(source / name)))
      throw InputError(folder / name,
                       "differs from what export would write, so it is not replaced; move it, or "
                       "give --out another folder");
    for (fs::path parent = (folder / name).parent_path(); parent.has_relative_path();
         parent = parent.parent_path()) {
      if (is_taken(parent) && !fs::is_directory(parent))
        throw InputError(parent, "is not a folder");
    }
  }
  for (fs::path& name : names) {
    const fs::path staged = source / name;
    name = folder / name;
    fs::create_directories(name.parent_path());
    if (!is_taken(name)) write_file(name, contents_of(staged));
  }
  return names;
}

}  // namespace

ExportedTest export_test(const Property& property, const Params& params,
                         Implementation& implementation, const std::optional<Finding>& finding,
                         const fs::path& folder) {
  const Recording recording(property, params, implementation);
  if (finding && finding->failing_runs == finding->runs && !recording.shows_failure())
    throw InputError("no test can show this failure, and would pass in spite of it");
  const Script script = script_of(recording, implementation);
  const Subject subject(implementation.spec(), folder);
  const auto command_for = [&](const fs::path& test) {
    const std::string& emulated = implementation.spec().emulate;
    const std::string start = emulated.empty()
                                  ? ""
                                  : fmt::format("{}={} {}={} ", protocol::kEmulateVariable,
                                                emulated, protocol::kInterpreterVariable,
                                                shell_word(interpreter_library().string()));
    return fmt::format("{}{} {}", start, shell_word(subject.python), shell_word(test.string()));
  };

  // Another case, implementation or outcome gets another name, so exports can share a folder.
  const std::string all = test_text("", params, subject, script).python +
                          report_text(property, params, implementation, finding, "");
  std::string name = fmt::format("{}_{:08x}", property.id, Random(0).fork(all).bits() >> 32);
  std::ranges::replace(name, '.', '_');
  const std::string test = fmt::format("test_{}.py", name);
  const std::string googletest = name + "_test.cpp";
  const bool is_library = subject.kind == Subject::Kind::kLibrary;

  const TemporaryDirectory staging;
  const fs::path& root = staging.path();
  const Code text = test_text(name, params, subject, script);
  write_file(root / test, text.python);
  if (is_library) write_file(root / googletest, text.cpp);
  write_file(root / (name + ".md"),
             report_text(property, params, implementation, finding, command_for(test)));
  for (const auto& [kind, tensors] : script.files)
    write_safetensors(root / fmt::format("{}.{}.safetensors", name, kind), tensors);
  for (const auto& [kind, copy] : script.checkpoints)
    fs::rename(copy, root / fmt::format("{}.{}", name, kind));
  for (const auto& [file, contents] : harness_files(subject)) {
    fs::create_directories((root / kHarnessName / file).parent_path());
    write_file(root / kHarnessName / file, contents);
  }
  return {folder / test, is_library ? folder / googletest : fs::path(), folder / (name + ".md"),
          command_for(folder / test), add_files(root, folder)};
}

}  // namespace qc
