// The source files of an exported test.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "suites/tools/export/script.hpp"

namespace qc {

/// The folder of code that exported tests share.
inline const std::string kHarnessName = "kernel_harness";

/// The code that a test runs, as its files name it.
struct Subject {
  enum class Kind { kLibrary, kPythonFile, kEngine };

  /// Paths are relative to `folder` if they lie in one git checkout with it, and else absolute.
  Subject(const ImplementationSpec& spec, const std::filesystem::path& folder);

  Kind kind;
  bool emulated;
  /// A path, or an adapter's name.
  std::string target;
  /// The checkout to import from. Empty if there is none.
  std::string checkout;
  /// The Python that runs it. Any will do for a library.
  std::string python = "python3";
};

/// `name` is an identifier, with which the data's files begin too.
Code test_text(const std::string& name, const Params& params, const Subject& subject,
               const Script& script);

/// The files under kHarnessName that the subject's test needs, by their names there.
std::map<std::string, std::string> harness_files(const Subject& subject);

}  // namespace qc
