#include "suites/tools/export/data_flow.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "generators/space/random.hpp"

namespace qc {
namespace {

/// The ways to pack codes: their bits, and whether the first lies in a byte's high bits.
constexpr auto kPackings = std::to_array<std::pair<Index, bool>>(
    {{8, false}, {4, false}, {2, false}, {6, false}, {6, true}, {3, false}, {3, true}});

bool is_wide_float(DType dtype) {
  return is_float(dtype) && size_of(dtype) > 1;
}

bool is_same(double left, double right) {
  return left == right || (std::isnan(left) && std::isnan(right));
}

bool are_same(const std::vector<double>& left, const std::vector<double>& right) {
  return std::ranges::equal(left, right, is_same);
}

std::vector<double> flat(const Grid<double>& values) {
  return {values.cells().begin(), values.cells().end()};
}

Tensor noise_like(const Tensor& tensor, Random random) {
  if (is_wide_float(tensor.dtype())) {
    // Some scales must be powers of two.
    return Tensor::generate(tensor.dtype(), tensor.shape(), [&](Index /*position*/) {
      return tensor.dtype() == DType::kF32 ? std::exp2(random.below(41) - 20) : random.normal();
    });
  }
  std::vector<std::byte> bytes(tensor.bytes().size());
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.below(256));
  return {tensor.dtype(), tensor.shape(), std::move(bytes)};
}

/// How many elements or codes the factor reads the tensor as.
Index count_in(const Tensor& tensor, const Factor& factor) {
  return factor.bits == 0 ? tensor.size() : 8 * std::ssize(tensor.bytes()) / factor.bits;
}

/// The byte that holds one bit of a code, and the bit's place in it.
std::pair<Index, Index> place_of(const Factor& factor, Index code, Index bit) {
  const Index at = code * factor.bits + (factor.high_first ? factor.bits - 1 - bit : bit);
  return {at / 8, factor.high_first ? 7 - at % 8 : at % 8};
}

double value_in(const Tensor& tensor, const Factor& factor, Index position) {
  if (factor.bits == 0) return tensor.at(position);
  Index code = 0;
  for (Index bit = 0; bit < factor.bits; ++bit) {
    const auto [byte, shift] = place_of(factor, position, bit);
    code |= (std::to_integer<Index>(tensor.data()[byte]) >> shift & 1) << bit;
  }
  return factor.table.empty() ? static_cast<double>(code) : factor.table[code];
}

/// A tensor like this one, with a given number in each element or code.
Tensor marked(const Tensor& tensor, const Factor& factor, const std::function<Index(Index)>& mark) {
  if (factor.bits == 0) return Tensor::generate(tensor.dtype(), tensor.shape(), mark);
  std::vector<std::byte> bytes(tensor.bytes().size());
  for (Index code = 0; code < count_in(tensor, factor); ++code) {
    for (Index bit = 0, number = mark(code); bit < factor.bits; ++bit) {
      const auto [byte, shift] = place_of(factor, code, bit);
      bytes[byte] |= static_cast<std::byte>((number >> bit & 1) << shift);
    }
  }
  return {tensor.dtype(), tensor.shape(), std::move(bytes)};
}

bool gives(const Reading& reading, const std::vector<TensorMap>& replies,
           const std::vector<double>& values) {
  const Index count = std::ssize(values);
  for (Index cell = 0; cell < count; ++cell) {
    double product = 1;
    for (const Factor& factor : reading) {
      const Index position = factor.positions.empty() ? cell : factor.positions[cell];
      double sum = 0;
      for (const Index call : factor.calls) {
        const auto found = replies[call].find(factor.tensor);
        const Index size = found == replies[call].end() ? 0 : count_in(found->second, factor);
        if (position >= size || (factor.positions.empty() && size != count)) return false;
        sum += value_in(found->second, factor, position);
      }
      product *= sum;
    }
    if (!is_same(product, values[cell])) return false;
  }
  return true;
}

/// A test has no FP8 types, and reads them as codes.
Reading without_fp8(Reading reading, const std::vector<TensorMap>& replies) {
  for (Factor& factor : reading) {
    const Tensor& tensor = replies[factor.calls.front()].at(factor.tensor);
    if (factor.bits == 0 && is_fp8(tensor.dtype())) {
      factor.bits = 8;
      for (int code = 0; code < 256; ++code) {
        const auto byte = static_cast<std::byte>(code);
        factor.table.push_back(load_element(tensor.dtype(), &byte));
      }
    }
    std::vector<Index> all(count_in(tensor, factor));
    std::iota(all.begin(), all.end(), 0);
    if (factor.positions == all) factor.positions.clear();
  }
  return reading;
}

}  // namespace

DataFlow::Run::Run(const Transcript& transcript) {
  const auto add = [&](const std::string& label, Values actual, Values expected) {
    Key key{std::ssize(replies), label, 0};
    while (find(key, Side::kActual) != nullptr) ++std::get<2>(key);
    keys.push_back(key);
    judged[{key, Side::kActual}] = std::move(actual);
    judged[{key, Side::kExpected}] = std::move(expected);
  };
  for (const TranscriptStep& step : transcript) {
    if (const auto* call = std::get_if<Call>(&step)) {
      inputs.emplace_back();
      for (const Call::Argument& argument : call->arguments) {
        if (argument.contents) inputs.back()[argument.name] = *argument.contents;
      }
    } else if (const auto* reply = std::get_if<Reply>(&step)) {
      replies.push_back(tensors_of(*reply));
    } else if (const auto* within = std::get_if<ExpectedWithin>(&step)) {
      add(within->tensor, flat(within->actual), flat(values_of(within->expected)));
    } else if (const auto* same = std::get_if<ExpectedSame>(&step)) {
      add(same->tensor, flat(same->actual.to_grid()), flat(same->expected.to_grid()));
    }
  }
}

const DataFlow::Values* DataFlow::Run::find(const Key& key, Side side) const {
  const auto found = judged.find({key, side});
  return found == judged.end() ? nullptr : &found->second;
}

DataFlow::DataFlow(const Recording& recording)
    : recording_(recording), recorded_(recording.transcript()) {}

std::optional<Reading> DataFlow::reading_of(const Key& key, Side side) {
  Names names;
  Reading reading;
  for (Index call = 0; call < std::get<0>(key); ++call) {
    for (const auto& [name, tensor] : recorded_.replies[call]) {
      const Values* values = with_noise_in({name}).find(key, side);
      if (values != nullptr && !are_same(*values, *recorded_.find(key, side)) &&
          names.insert(name).second)
        reading.push_back({name});
    }
  }
  const auto locates = [&](Factor& factor) { return locate(factor, names, key, side); };
  if (reading.empty() || confirm(reading, names, key, side) ||
      (std::ranges::all_of(reading, locates) && confirm(reading, names, key, side)))
    return without_fp8(reading, recorded_.replies);
  if (reading.size() > 1) return std::nullopt;
  for (const auto& [bits, high_first] : kPackings) {
    Reading coded{{.tensor = *names.begin(), .bits = bits, .high_first = high_first}};
    if (locates(coded.front()) && tabulate(coded.front(), key, side) &&
        confirm(coded, names, key, side))
      return without_fp8(coded, recorded_.replies);
  }
  return std::nullopt;
}

std::vector<bool> DataFlow::rests_on_stand_in(const Key& key) {
  const Values& expected = *recorded_.find(key, Side::kExpected);
  std::vector<bool> rests(expected.size());
  bool any = false;
  for (Index call = 0; call < std::get<0>(key); ++call) any |= recording_.was_stood_in_for(call);
  if (!any) return rests;
  const Values* moved = replay("noise from the stand-in", [&](Index call, const std::string& name,
                                                              const Tensor& tensor) {
                          return recording_.was_stood_in_for(call)
                                     ? noise_like(tensor, Random(call).fork(name))
                                     : tensor;
                        }).find(key, Side::kExpected);
  for (std::size_t cell = 0; cell < rests.size(); ++cell)
    rests[cell] = moved == nullptr || moved->size() != rests.size() ||
                  !is_same((*moved)[cell], expected[cell]);
  return rests;
}

std::optional<Source> DataFlow::source_of(Index call, const std::string& input) {
  for (Index earlier = 0; earlier < call; ++earlier) {
    for (const auto& [name, tensor] : recorded_.replies[earlier]) {
      if (tensor != recorded_.inputs[call].at(input)) continue;
      const Run& noisy = with_noise_in({name});
      const auto stays = [&](const Key& key) {
        const Values* expected = noisy.find(key, Side::kExpected);
        return expected != nullptr && are_same(*expected, *recorded_.find(key, Side::kExpected));
      };
      if (call < std::ssize(noisy.inputs) &&
          noisy.inputs[call].at(input) == noisy.replies[earlier].at(name) &&
          std::ranges::all_of(keys(), stays))
        return Source{earlier, name};
    }
  }
  return std::nullopt;
}

const DataFlow::Run& DataFlow::replay(const std::string& id, const Recording::Alteration& alter) {
  if (!replays_.contains(id)) replays_.emplace(id, Run(recording_.replayed(alter)));
  return replays_.at(id);
}

const DataFlow::Run& DataFlow::with_noise_in(const Names& names) {
  return replay(fmt::format("noise in {}", fmt::join(names, " ")),
                [&](Index call, const std::string& name, const Tensor& tensor) {
                  return names.contains(name) ? noise_like(tensor, Random(call).fork(name))
                                              : tensor;
                });
}

bool DataFlow::locate(Factor& factor, const Names& names, const Key& key, Side side) {
  Index count = 0;
  Index base = 2;
  for (const TensorMap& reply : recorded_.replies) {
    const auto found = reply.find(factor.tensor);
    if (found == reply.end()) continue;
    count = std::max(count, count_in(found->second, factor));
    if (!is_wide_float(found->second.dtype())) continue;
    if (factor.bits != 0) return false;
    // Even bfloat16 holds each number below this.
    base = 128;
  }
  const auto with_marks = [&](const std::string& id, const std::function<Index(Index)>& mark) {
    const auto alter = [&](Index /*call*/, const std::string& name, const Tensor& tensor) {
      if (name == factor.tensor) return marked(tensor, factor, mark);
      return names.contains(name) ? marked(tensor, {}, [](Index) { return 1; }) : tensor;
    };
    return replay(fmt::format("{} in {} by {} {}, of {}", id, factor.tensor, factor.bits,
                              factor.high_first, fmt::join(names, " ")),
                  alter)
        .find(key, side);
  };
  const Values* zeros = with_marks("zeros", [](Index) { return 0; });
  const Values* ones = with_marks("ones", [](Index) { return 1; });
  if (zeros == nullptr || ones == nullptr) return false;

  // Each element is marked with one digit of its position at a time.
  factor.positions.assign(zeros->size(), 0);
  for (Index unit = 1; unit < count; unit *= base) {
    const Values* digits = with_marks(fmt::format("digits of {}", unit),
                                      [=](Index position) { return position / unit % base; });
    for (std::size_t cell = 0; cell < zeros->size(); ++cell) {
      const double digit =
          digits == nullptr
              ? NAN
              : std::round(((*digits)[cell] - (*zeros)[cell]) / ((*ones)[cell] - (*zeros)[cell]));
      if (std::isnan(digit) || digit < 0 || digit >= static_cast<double>(base)) return false;
      factor.positions[cell] += static_cast<Index>(digit) * unit;
    }
  }
  return true;
}

bool DataFlow::tabulate(Factor& factor, const Key& key, Side side) const {
  std::vector<double> table;
  for (const Index codes = Index{1} << factor.bits; std::ssize(table) < codes;) {
    const Index count = std::min(std::ssize(factor.positions), codes - std::ssize(table));
    std::map<Index, Index> marks;
    for (Index cell = 0; cell < count; ++cell)
      marks[factor.positions[cell]] = std::ssize(table) + cell;
    const Run run(
        recording_.replayed([&](Index /*call*/, const std::string& name, const Tensor& tensor) {
          if (name != factor.tensor) return tensor;
          return marked(tensor, factor, [&](Index position) {
            return marks.contains(position) ? marks.at(position) : 0;
          });
        }));
    const Values* values = run.find(key, side);
    if (values == nullptr || count == 0) return false;
    table.insert(table.end(), values->begin(), values->begin() + count);
  }
  std::vector<double> plain(table.size());
  std::iota(plain.begin(), plain.end(), 0);
  if (table != plain) factor.table = std::move(table);
  return true;
}

bool DataFlow::confirm(Reading& reading, const Names& names, const Key& key, Side side) {
  const Run& noisy = with_noise_in(names);
  const Values* values = noisy.find(key, side);
  // Ranks are called one after another, so a sum is over a stretch of the calls.
  for (Index last = std::get<0>(key); values != nullptr && last-- > 0;) {
    std::vector<Index> calls;
    for (Index call = last; call >= 0 && noisy.replies[call].contains(*names.begin()); --call) {
      calls.insert(calls.begin(), call);
      for (Factor& factor : reading) factor.calls = calls;
      if (gives(reading, noisy.replies, *values)) return true;
    }
  }
  return false;
}

}  // namespace qc
