// Writes the file that `ctest --resource-spec-file` takes, with one slot for each AMD card. ROCm's
// test runner looks for a program of this name beside the tests.

#include <cstdio>
#include <fstream>

#include <hip/hip_runtime_api.h>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: generate_resource_spec FILE\n", stderr);
    return 2;
  }
  int cards = 0;
  if (hipGetDeviceCount(&cards) != hipSuccess || cards == 0) {
    // With no slot, ctest would not start the entries that need a card. With one, each runs and
    // says what is missing.
    std::fputs("generate_resource_spec: no AMD GPU was found\n", stderr);
    cards = 1;
  }

  std::ofstream file(argv[1]);
  file << R"({"version": {"major": 1, "minor": 0}, "local": [{"gpus": [)";
  for (int card = 0; card < cards; ++card)
    file << (card == 0 ? "" : ", ") << R"({"id": ")" << card << R"("})";
  file << "]}]}\n";
  file.close();
  if (!file) {
    std::perror(argv[1]);
    return 2;
  }
  return 0;
}
