// quantcheck-gtest: every property as a GoogleTest test, on the implementation that is given.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>

#include <quantcheck/gtest.hpp>

int main(int argc, char** argv) try {
  const bool wants_help = std::count(argv, argv + argc, std::string_view("--help")) != 0;
  testing::InitGoogleTest(&argc, argv);
  if (wants_help) {
    std::cout << "\nThe other options are those of `quantcheck run`, such as --impl and --tier.\n";
    return 0;
  }
  // Beside this program, so that an installed tree can move.
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  quantcheck::register_tests({argv + 1, argv + argc}, "", self.parent_path() / "quantcheck");
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  quantcheck::detail::refuse(error.what());
}
