#include <gmock/gmock.h>

#include "suites/tools/mutation/source/mutant.hpp"

namespace qc {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<SourceMutant> mutants_in(const std::string& text, Language language = Language::kCpp) {
  return mutants_of(std::make_shared<const SourceFile>(SourceFile{"file", language, text}),
                    {"ensure"});
}

/// The changed lines, of one mutator or of all.
std::vector<std::string> changes(const std::string& text, std::string_view mutator = "",
                                 Language language = Language::kCpp) {
  std::vector<std::string> lines;
  for (const SourceMutant& mutant : mutants_in(text, language)) {
    if (mutator.empty() || mutant.mutator == mutator) lines.push_back(mutant.after());
  }
  return lines;
}

TEST(Mutators, ChangeOperatorsButNotTypes) {
  EXPECT_THAT(changes("float* y = -a * b;"), ElementsAre("float* y = -a + b;"));
  EXPECT_THAT(changes("bool b = i<n;"), ElementsAre("bool b = i<=n;"));
  EXPECT_THAT(changes("bool b = i > n;"), ElementsAre("bool b = i >= n;"));
  EXPECT_THAT(changes("std::map<int, std::vector<T>> f(const T& a, T&& b, T *c);"), IsEmpty());
  EXPECT_THAT(changes("auto x = static_cast<int>(y);"), IsEmpty());
}

TEST(Mutators, ChangeConstantsInTheirOwnNotation) {
  EXPECT_THAT(
      changes("T x{0xFFU, 1'000, 1e-5F, 0.0};"),
      ElementsAre("T x{0x100U, 1'000, 1e-5F, 0.0};", "T x{0xFFU, 1001, 1e-5F, 0.0};",
                  "T x{0xFFU, 1'000, (1e-5F * 2), 0.0};", "T x{0xFFU, 1'000, 1e-5F, (0.0 + 1)};"));
}

TEST(Mutators, SwapIndices) {
  EXPECT_THAT(changes("T x{a[i][j], m.load(f(r, s), c), a[k][k]};"),
              ElementsAre("T x{a[j][i], m.load(f(r, s), c), a[k][k]};",
                          "T x{a[i][j], m.load(c, f(r, s)), a[k][k]};"));
}

TEST(Mutators, DropStatementsButNotDeclarations) {
  EXPECT_THAT(changes("T f() {\n std::vector<int> v;\n T* p = q;\n if (a) g(); else v[i] = b;\n"
                      " for (;;) { continue; }\n return (x);\n}",
                      "dropped-statement"),
              ElementsAre("if (a) {} else v[i] = b;", "if (a) g(); else {}", "for (;;) { {} }"));
}

TEST(Mutators, MakeTheMistakesOfKernels) {
  const std::string kernel =
      "void k() {\n float sum{};\n int n{};\n sum += x[blockIdx.y];\n n += m;\n __syncthreads();\n"
      " int old = atomicAdd(&y[i], sum);\n}";
  EXPECT_THAT(changes(kernel, "dropped-barrier"), ElementsAre("{}"));
  EXPECT_THAT(changes(kernel, "thread-for-block"), ElementsAre("sum += x[threadIdx.y];"));
  EXPECT_THAT(changes(kernel, "swapped-indices"), ElementsAre("sum += x[blockIdx.x];"));
  EXPECT_THAT(changes(kernel, "plain-add-for-atomic"),
              ElementsAre("int old = ((*(&y[i]) += (sum)) - (sum));"));
  EXPECT_THAT(changes(kernel, "narrower-accumulator"),
              ElementsAre(testing::StartsWith("{ sum += x[blockIdx.y]; volatile float")));
}

TEST(Mutators, LeaveInertCodeAlone) {
  EXPECT_THAT(changes("#define A \\\n 1 + 2\n// 3\n/* 4 */ auto s = R\"x(5 \" + 6)x\";"),
              IsEmpty());
  EXPECT_THAT(changes("void f() { ensure(a < 1); assert(b + 1); throw E(2); }"), IsEmpty());
  EXPECT_THAT(changes("auto e = check(a < b, \"got {}\", a + 1);"),
              ElementsAre("auto e = check(a <= b, \"got {}\", a + 1);"));
}

TEST(Mutators, LeaveKnownBugsOff) {
  EXPECT_THAT(changes("void f() { if (n > 1 && QC_MUTANT(\"a\")) { n = 2; } }"), IsEmpty());
  EXPECT_THAT(changes("int n = QC_MUTANT(\"a\") ? 1 : 7;"),
              ElementsAre("int n = QC_MUTANT(\"a\") ? 1 : 8;"));
  EXPECT_THAT(changes("void f() { if (a && !QC_MUTANT(\"a\")) g(); }"),
              ElementsAre("void f() { if (a && !QC_MUTANT(\"a\")) {} }"));
}

TEST(Mutators, ChangeTheStepThatAKnownBugDrops) {
  EXPECT_THAT(changes("void f() { QC_UNLESS_BUG(\"a\") n = 1; }"),
              ElementsAre("void f() { QC_UNLESS_BUG(\"a\") {} }",
                          "void f() { QC_UNLESS_BUG(\"a\") n = 2; }"));
}

TEST(Mutators, ReadPython) {
  const std::string kernel = R"(import torch
def k(x):
    """Twice 1."""
    if quantcheck.mutant("a"):
        x += 1
    acc = tl.zeros(n, tl.float32)  # 2
    tl.debug_barrier()
    tl.store(y,
             acc)
    return a // b
)";
  EXPECT_THAT(changes(kernel, "", Language::kPython),
              ElementsAre("acc = tl.zeros(tl.float32, n) # 2", "acc = tl.zeros(n, tl.float16) # 2",
                          "pass", "pass", "tl.store(acc, y)", "return a * b"));
}

TEST(Mutators, KeepTheirIdsWhenOtherLinesChange) {
  const std::vector<SourceMutant> twice = mutants_in("int a = 1;\nint a = 1;");
  ASSERT_EQ(twice.size(), 2);
  EXPECT_NE(twice[0].id, twice[1].id);
  EXPECT_EQ(mutants_in("int b = 2;\n\n    int a = 1;").back().id, twice[0].id);
  EXPECT_EQ(twice[1].start().line, 2);
  EXPECT_EQ(twice[1].start().column, 9);
}

TEST(Mutators, SurviveSourceThatIsCutShort) {
  const std::string text =
      "void f() { if (QC_MUTANT(\"a\")) x[1][2] += atomicAdd(a, R\"(b)\"); case 1: /* c */ }";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    for (const Language language : {Language::kCpp, Language::kPython}) {
      for (const std::string& part : {text.substr(0, cut), text.substr(cut)}) {
        for (const SourceMutant& mutant : mutants_in(part, language))
          EXPECT_NE(mutant.mutated_text(), part);
      }
    }
  }
}

}  // namespace
}  // namespace qc
