// `init`, which copies one of the manual's examples for the user to change.
#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string_view>

#include <fmt/format.h>

#include "references/base/files.hpp"
#include "references/base/lookup.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/harness/worker/installation.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

namespace fs = std::filesystem;

/// An operation's files in docs/examples. Each has kMark on the line to change.
struct Template {
  std::string_view id;
  std::string_view python;
  std::string_view c;
};

constexpr auto kTemplates = std::to_array<Template>({
    {"linear.apply", "torch_linear.py", "w4a16_linear.c"},
    {"moe.experts", "torch_moe.py", "w4a16_moe.c"},
    {"moe.route", "torch_route.py", "route.c"},
    {"moe.activation", "torch_activation.py", "activation.c"},
    {"moe.reduce", "torch_reduce.py", "reduce.c"},
    {"quantize.activations", "torch_quantize.py", "int8_quantize.c"},
    {"quantize.weights", "torch_quantize_weights.py", ""},
    {"fp8.rms_quant", "torch_fp8.py", ""},
    {"fp8.gemm", "torch_fp8_gemm.py", "fp8_gemm.c"},
});
constexpr std::string_view kMark = "Call your kernel here";

struct Language {
  std::string_view id;
  std::string_view extension;
  std::string_view Template::* file;
};

constexpr auto kLanguages =
    std::to_array<Language>({{"python", ".py", &Template::python}, {"c", ".c", &Template::c}});

std::string_view template_for(const std::string& operation, const Language& language) {
  Words available;
  for (const Template& each : kTemplates) {
    if ((each.*language.file).empty()) continue;
    if (each.id == operation) return each.*language.file;
    available.emplace_back(each.id);
  }
  throw InputError(fmt::format("there is no template of '{}' in {}; there are: {}", operation,
                               language.id, fmt::join(available, ", ")));
}

/// Throws InputError if anything has that name, even a link that leads nowhere.
void create_file(const fs::path& path, std::string_view text) {
  // Passing a limit on the size of files is then an error, and does not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  std::FILE* file = std::fopen(path.c_str(), "wx");
  if (file == nullptr && errno == EEXIST)
    throw InputError(path, "exists, and is left alone; name another file with --out");
  if (file == nullptr)
    throw InputError(path, fmt::format("cannot be written: {}", std::strerror(errno)));
  const bool whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (std::fclose(file) == 0 && whole) return;
  const std::string cause = std::strerror(errno);
  fs::remove(path);
  throw InputError(path, "cannot be written: " + cause);
}

/// As a word of a command that cannot be taken for an option.
std::string as_argument(const fs::path& path) {
  return shell_word((path.string().starts_with('-') ? "." / path : path).string());
}

/// Throws InputError if they would replace a file.
Words commands_that_check(const fs::path& source) {
  if (source.extension() == ".py") return {"quantcheck run --impl " + as_argument(source)};
  const fs::path built = fs::path(source).replace_extension(".so");
  if (is_taken(built) && !is_taken(source))
    throw InputError(built, "exists, and building would replace it; name another file with --out");
  const std::string library = as_argument(built);
  return {fmt::format("cc -O2 -shared -fPIC -I {} {} -lm -o {}",
                      as_argument(install_prefix() / "include"), as_argument(source), library),
          "quantcheck run --impl " + library};
}

class InitCommand final : public Command {
 public:
  Help help() const override {
    return {"init",
            "Write a working implementation, with the line marked where your kernel goes",
            {"init", "init moe.experts --language c", "init fp8.gemm --out my_gemm.py"}};
  }

  void add_options(CLI::App& app) override {
    app.add_option(
        "OPERATION", operation_,
        fmt::format("One of: {}. Default: the first", fmt::join(ids_of(kTemplates), ", ")));
    app.add_option("--language", language_, "python or c. Default: that of --out, or else python")
        ->type_name("NAME");
    app.add_option("--out", out_, "A new file. Default: my_kernel.py or my_kernel.c")
        ->type_name("FILE");
  }

  ExitStatus run(const Output& output) override {
    const Language& language = chosen_language();
    const std::string text =
        contents_of(data_directory() / "examples" / template_for(operation_, language));
    const fs::path file = out_.empty() ? fmt::format("my_kernel{}", language.extension) : out_;
    if (file.extension() != language.extension)
      throw InputError(file, fmt::format("should end in {}", language.extension));
    const Words commands = commands_that_check(file);
    create_file(file, text);

    const Index line = 1 + std::ranges::count(text.substr(0, text.find(kMark)), '\n');
    output.text(printable(fmt::format(
        "Wrote {}, a working {}. Call your kernel on line {}.\nTo check it, run:\n\n  {}\n",
        file.string(), operation_, line, fmt::join(commands, "\n  "))));
    output.json({{"out", file.string()},
                 {"operation", operation_},
                 {"line", line},
                 {"commands", commands}});
    return ExitStatus::kHeld;
  }

 private:
  const Language& chosen_language() const {
    if (!language_.empty()) return find_by_id(kLanguages, language_, "language");
    const auto* implied =
        std::ranges::find(kLanguages, fs::path(out_).extension().string(), &Language::extension);
    if (implied != kLanguages.end()) return *implied;
    if (!out_.empty()) throw InputError(out_, "should end in .py or .c");
    return kLanguages.front();
  }

  std::string operation_{kTemplates.front().id};
  std::string language_;
  std::string out_;
};

const RegisteredCommand kRegistered(make_command<InitCommand>);

}  // namespace
}  // namespace qc
