#include "suites/tools/export/test_files.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <regex>

#include <fmt/format.h>

#include "suites/harness/worker/installation.hpp"
#include "suites/harness/worker/launchers.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;
using enum Subject::Kind;

/// Variables that decide how an engine's kernels run. A test repeats what they were at its export.
constexpr auto kEngineVariables = std::to_array({"TRITON_INTERPRET", "TORCHDYNAMO_DISABLE"});

std::string path_from(const fs::path& folder, const fs::path& file) {
  const fs::path here = fs::weakly_canonical(fs::absolute(folder));
  const fs::path there = fs::weakly_canonical(file.parent_path()) / file.filename();
  for (fs::path root = here; root.has_relative_path(); root = root.parent_path()) {
    if (!fs::exists(root / ".git")) continue;
    if (*there.lexically_relative(root).begin() == "..") break;
    return there.lexically_relative(here);
  }
  return there.lexically_normal();
}

/// "Kernel(...)", with all that its worker is started with.
Code kernel_for(const ImplementationSpec& spec, const Subject& subject) {
  std::vector<Code> arguments{
      subject.kind == kEngine ? literal(subject.target) : Code("UNDER_TEST", "kUnderTest"),
      Code("timeout=", "/*timeout=*/") + literal(spec.timeout_seconds)};
  if (subject.kind == kEngine) {
    arguments.emplace_back("checkout=UNDER_TEST");
  } else if (!subject.checkout.empty()) {
    arguments.push_back("checkout=data.beside(" + literal(subject.checkout) + ")");
  }
  std::vector<Code> chain{call_of("Kernel", arguments)};
  const auto add = [&](const char* method, const std::string& name, const std::string& value) {
    chain.push_back(call_of(method, {literal(name), literal(value)}));
  };
  for (const auto& [name, value] : spec.options) add(".option", name, value);
  for (const auto& [name, value] : spec.environment) add(".variable", name, value);
  if (!spec.mutants.empty())
    add(".default_variable", "QUANTCHECK_MUTANTS", fmt::format("{}", fmt::join(spec.mutants, ",")));
  for (const char* name : kEngineVariables) {
    if (const char* value = std::getenv(name); value != nullptr && subject.kind != kLibrary)
      add(".default_variable", name, value);
  }
  if (chain.size() == 1) return chain.front();
  return Code("(", "") + indented(Code("\n", "") + joined(chain, "\n")) + Code("\n)", "");
}

Code heading_of(const std::string& name, const Params& params, const Subject& subject) {
  const char* python = R"("""A regression test. {0}.md says what it found.

It needs NumPy, and runs alone or under pytest. KERNEL_UNDER_TEST names another {2} to test.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))

from {1}.kernel import Call, Data, Kernel, pick

data = Data(__file__, "{0}")
)";
  const char* cpp = R"(// A regression test. {0}.md says what it found.
// It needs C++17, GoogleTest and libdl. KERNEL_UNDER_TEST names another library to test, and
// KERNEL_TEST_DATA the folder that holds the test's data, if that is no longer this file's.
#include "{1}/kernel.hpp"

namespace {{

using namespace {1};

const Data data(__FILE__, "{0}");
)";
  const bool is_engine = subject.kind == kEngine;
  const std::string& place = is_engine ? subject.checkout : subject.target;
  const Code own = place.empty() ? literal(place) : call_of("data.beside", {literal(place)});
  const char* noun = is_engine ? "checkout" : subject.kind == kLibrary ? "library" : "file";
  return Code(fmt::format(fmt::runtime(python), name, kHarnessName, noun),
              fmt::format(fmt::runtime(cpp), name, kHarnessName)) +
         Code("CASE = ", "[[maybe_unused]] const char* const kCase = ") +
         literal(to_string(params)) + Code("\n", ";\n") +
         Code("UNDER_TEST = os.environ.get(\"KERNEL_UNDER_TEST\") or ",
              "const std::string kUnderTest = variable_or(\"KERNEL_UNDER_TEST\", ") +
         own + Code("\n", ");\n");
}

/// Adds a module of our Python package under the harness's name, with the modules that it imports.
void add_module(const std::string& module, std::map<std::string, std::string>& files) {
  static const std::regex kOurModule(R"(\bquantcheck\.(_[\w.]*\w))");
  static const std::regex kOurName(R"(\b(from )quantcheck\b|\bquantcheck(?=\._))");
  static const std::regex kImportedNames(R"(from quantcheck import (_\w+))");
  const fs::path package = library_directory() / "python" / "quantcheck";
  std::string path = module;
  std::ranges::replace(path, '.', '/');
  Words names;
  if (fs::is_regular_file(package / (path + ".py"))) {
    names.push_back(path + ".py");
  } else if (module != "_adapters" && fs::is_directory(package / path)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(package / path)) {
      const fs::path& file = entry.path();
      if (file.extension() == ".py") names.push_back(path / file.filename());
    }
  }
  for (const std::string& name : names) {
    if (files.contains(name)) continue;
    const std::string text = contents_of(package / name);
    files[name] = std::regex_replace(text, kOurName, "$1" + kHarnessName);
    for (const std::regex& pattern : {kOurModule, kImportedNames}) {
      for (std::sregex_iterator match(text.begin(), text.end(), pattern);
           match != std::sregex_iterator(); ++match)
        add_module((*match)[1], files);
    }
  }
}

}  // namespace

Subject::Subject(const ImplementationSpec& spec, const fs::path& folder)
    : emulated(!spec.emulate.empty()) {
  const ImplementationSpec plain{.name = spec.name, .mutants = spec.mutants};
  // A host and a library; or a Python, its flags, our script, a target and a checkout.
  const Words command = worker_command(plain);
  kind = command.size() == 2 ? kLibrary : command[3].ends_with(".py") ? kPythonFile : kEngine;
  if (kind == kLibrary) {
    target = path_from(folder, command[1]);
    return;
  }
  python = command[0];
  target = kind == kEngine ? command[3] : path_from(folder, command[3]);
  if (!command[4].empty()) checkout = path_from(folder, command[4]);
}

Code test_text(const std::string& name, const Params& params, const Subject& subject,
               const Script& script) {
  Code text = heading_of(name, params, subject);
  std::string calls;
  for (Index number = 1; const Script::Part& part : script.parts) {
    const std::string suffix = number == 1 ? "" : fmt::format("_in_process_{}", number);
    const Code block = Code("\nwith ", "\n") + kernel_for(part.spec, subject) +
                       Code(" as kernel:", ".run([](Kernel& kernel) {") +
                       indented(part.statements) + Code("", "\n});");
    text += Code(fmt::format("\n\ndef test_{}{}():", name, suffix),
                 fmt::format("\nTEST({}, passes{}) {{", name, suffix)) +
            indented(block) + Code("\n", "\n}\n");
    calls += fmt::format("    test_{}{}()\n", name, suffix);
    ++number;
  }
  text += Code("\n\nif __name__ == \"__main__\":\n" + calls, "\n}  // namespace\n");
  if (text.python.find("pick(") == std::string::npos)
    text.python.erase(text.python.find(", pick"), 6);
  return text;
}

std::map<std::string, std::string> harness_files(const Subject& subject) {
  const fs::path folder = data_directory() / "export";
  std::map<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder / kHarnessName)) {
    const fs::path& file = entry.path();
    const bool hosts_library = file.extension() == ".hpp" || file.filename() == "plugin.py";
    if (hosts_library ? subject.kind == kLibrary : file.extension() == ".py")
      files[file.filename()] = contents_of(file);
  }
  add_module("_worker", files);
  // The worker imports these only to emulate a GPU for PyTorch.
  if (subject.kind == kLibrary || !subject.emulated) {
    for (const char* name : {"_emulated_torch.py", "_triton_driver.py"}) files.erase(name);
  }
  if (subject.kind == kLibrary) files["plugin.h"] = contents_of(folder / "plugin.h");
  if (subject.kind == kEngine) {
    std::string adapter = subject.target;
    std::ranges::replace(adapter, '-', '_');
    add_module("_adapters.__init__", files);
    add_module("_adapters." + adapter, files);
  }
  return files;
}

}  // namespace qc
