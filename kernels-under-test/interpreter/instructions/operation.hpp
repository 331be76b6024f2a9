// The table of operations that each lane does on its own. A row is a function of plain C++ types,
// which also tell the decoder what the operands hold:
//
//   table.add("mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
#pragma once

#include <string>
#include <unordered_map>
#include <utility>

#include "interpreter/instructions/operands.hpp"

namespace interpreter {

constexpr int kMostSources = 4;
/// A result's rows: two for its value, and one for a carry.
constexpr int kCarryRow = 2, kResultRows = 3;

/// A result with a bit beside it, which goes to a mask.
template <class T>
struct Carried {
  using Value = T;
  T value;
  bool carry;
};

struct Operation {
  Type result;
  bool carries = false;
  int source_count = 0;
  std::array<Type, kMostSources> sources;
  /// Computes every lane. The result may be one of the sources.
  void (*apply)(Row* result, const Row* const* sources, int lanes) = nullptr;
};

/// By its mnemonic without `v_`. One that saturates under the modifier `clamp` has a second row,
/// whose name ends in `_clamp`. Null if there is none.
const Operation* find_operation(const std::string& name);

class Operations {
 public:
  /// `names` has a name for each of the instruction's spellings, with spaces between. A `*` in one
  /// stands for `suffix`.
  template <class Function>
  void add(std::string_view names, Function /*function*/) {
    insert(names, describe<Function>(&Function::operator()));
  }

  /// Adds a float16 operation for each float32 one that has none, computed in float32. That rounds
  /// twice, which changes no sum, product, quotient or root.
  void derive_float16();

  const char* suffix = "";
  std::unordered_map<std::string, Operation> rows;

 private:
  void insert(std::string_view names, const Operation& operation);

  template <class T>
  static T get(const Row* value, int lane) {
    if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>(value[0][lane] | u64{value[1][lane]} << 32);
    } else if constexpr (sizeof(T) == 4) {
      return std::bit_cast<T>(value[0][lane]);
    } else {
      return static_cast<T>(value[0][lane]);
    }
  }

  template <class T>
  static void put(Row* result, int lane, T value) {
    if constexpr (requires { value.carry; }) {
      put(result, lane, value.value);
      result[kCarryRow][lane] = value.carry;
    } else if constexpr (sizeof(T) == 8) {
      result[0][lane] = std::bit_cast<u64>(value);
      result[1][lane] = std::bit_cast<u64>(value) >> 32;
    } else if constexpr (sizeof(T) == 4) {
      result[0][lane] = std::bit_cast<u32>(value);
    } else {
      result[0][lane] = value;
    }
  }

  template <class Function, class... Sources, std::size_t... kIndex>
  static void apply(Row* result, const Row* const* sources, int lanes,
                    std::index_sequence<kIndex...> /*indices*/) {
    [=](auto... source) {
      for_all(lanes,
              [=](int lane) { put(result, lane, Function()(get<Sources>(source, lane)...)); });
    }(sources[kIndex]...);
  }

  template <class Function, class Result, class... Sources>
  static Operation describe(Result (Function::* /*call*/)(Sources...) const) {
    Operation operation{type_of<Result>(), false, sizeof...(Sources), {type_of<Sources>()...}};
    if constexpr (requires { typename Result::Value; }) {
      operation.result = type_of<typename Result::Value>();
      operation.carries = true;
    }
    operation.apply = [](Row* result, const Row* const* sources, int lanes) {
      apply<Function, Sources...>(result, sources, lanes, std::index_sequence_for<Sources...>());
    };
    return operation;
  }
};

// The files that fill the table.
void add_integer_operations(Operations& table);
void add_bit_operations(Operations& table);
void add_float_operations(Operations& table);
void add_comparisons(Operations& table);
void add_conversions(Operations& table);
void add_dot_products(Operations& table);

}  // namespace interpreter
