#include "suites/tools/export/script.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <fmt/core.h>

#include "suites/tools/export/data_flow.hpp"

namespace qc {
namespace {

/// A larger input is searched for repeats, and stored once if it has them.
constexpr std::size_t kLargeInputBytes = 1 << 20;

Tensor doubles(Shape shape, std::span<const double> values) {
  return Tensor::from_bits(DType::kF64, std::move(shape), values);
}

/// The fewest leading rows that all the rest repeat.
Tensor first_repeat_of(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  Shape shape = tensor.shape();
  const Index all = bytes.size() < kLargeInputBytes ? 0 : shape.front();
  for (Index rows = 1; 2 * rows <= all; ++rows) {
    const std::size_t period = bytes.size() / all * rows;
    if (all % rows != 0 || std::memcmp(bytes.data(), &bytes[period], bytes.size() - period) != 0)
      continue;
    shape.front() = rows;
    return Tensor::from_bits(tensor.dtype(), shape, bytes.first(period));
  }
  return tensor;
}

class ScriptWriter {
 public:
  ScriptWriter(const Recording& recording, const Implementation& implementation)
      : recording_(recording), declaration_(implementation.declaration()), flow_(recording) {
    script_.parts.push_back({implementation.spec()});
  }

  Script write() {
    for (const TranscriptStep& step : recording_.transcript()) {
      if (!std::holds_alternative<ExpectedFact>(step) &&
          !std::holds_alternative<ExpectedCount>(step))
        flush_facts();
      std::visit([&](const auto& held) { add(held); }, step);
    }
    end_part();
    std::erase_if(script_.parts, [](const Script::Part& part) { return part.statements.empty(); });
    if (checks_ == 0)
      throw InputError("its test would check nothing. Export it with an --impl that passes it");
    return std::move(script_);
  }

 private:
  struct Called {
    std::string operation;
    std::string variable;
    Settings facts;
  };

  void add(const Call& call) {
    const Index number = std::ssize(calls_);
    const std::string variable =
        fmt::format("{}_{}", call.operation.substr(call.operation.find('.') + 1),
                    1 + std::ranges::count(calls_, call.operation, &Called::operation));
    std::vector<Code> start{literal(call.operation)};
    if (call.handle != 0) start.emplace_back(calls_.at(call.handle - 1).variable);
    std::vector<Code> chain{call_of("Call", start)};
    add_attributes(call, chain);
    add_tensors(call, number, chain);
    if (call.surround == Surround::kPageAfter) chain.emplace_back(".page_after()");
    if (call.surround == Surround::kPageBefore) chain.emplace_back(".page_before()");
    if (call.watched) chain.emplace_back(".watched()");
    say(Code("", "const Reply ") + variable + " = " +
        call_of("kernel.call", {joined(chain, "\n")}));
    calls_.push_back({call.operation, variable});
  }

  void add_attributes(const Call& call, std::vector<Code>& chain) {
    Params attributes;
    for (const auto& [name, value] : call.attributes.entries()) {
      const auto copy = recording_.checkpoints().find(to_string(value));
      if (copy == recording_.checkpoints().end()) {
        attributes.set(name, value);
        continue;
      }
      const std::string folder = name_among(script_.checkpoints, "checkpoint", copy->second);
      chain.push_back(call_of(".folder", {literal(name), call_of("data.path", {literal(folder)})}));
    }
    chain.push_back(call_of(".attributes", {dictionary_of(attributes)}));
  }

  void add_tensors(const Call& call, Index number, std::vector<Code>& chain) {
    TensorMap stored;
    std::vector<Code> details;
    for (const Call::Argument& argument : call.arguments) {
      const Code name = literal(argument.name);
      const auto [dtype, shape, strides] = sent_layout(call, argument, declaration_);
      if (!argument.contents) {
        details.push_back(
            call_of(".output", {name, literal(std::string(name_of(dtype))), list_of(shape)}));
      } else if (const std::optional<Source> source = flow_.source_of(number, argument.name)) {
        details.push_back(
            call_of(".input_from", {name, calls_[source->call].variable, literal(source->tensor)}));
        // It keeps the strides that the implementation gives it.
        if (!argument.layout.strides.empty()) continue;
      } else {
        const Tensor& once = stored[argument.name] = first_repeat_of(*argument.contents);
        if (once.shape() != shape)
          details.push_back(
              call_of(".repeat", {name, literal(shape.front() / once.shape().front())}));
      }
      if (strides != row_major_strides(shape))
        details.push_back(call_of(".strides", {name, list_of(strides)}));
    }
    if (!stored.empty()) chain.push_back(call_of(".inputs", {file_of("inputs", stored)}));
    chain.insert(chain.end(), details.begin(), details.end());
  }

  void add(const Reply& reply) { calls_.back().facts = reply.facts; }

  void add(const ExpectedWithin& within) {
    const Comparison comparison(within.actual, within.expected);
    std::vector<double> bounds(within.actual.cells().size());
    for (Index cell = 0; double& bound : bounds) bound = comparison.bound_at(cell++);
    add_values(flow_.keys().at(judged_++), values_of(within.expected), bounds);
  }

  void add(const ExpectedSame& same) {
    const DataFlow::Key& key = flow_.keys().at(judged_++);
    const Reading other = required(flow_.reading_of(key, DataFlow::Side::kExpected), key);
    if (other.empty())
      return add_values(key, same.expected.to_grid(), std::vector<double>(same.expected.size()));
    const Reading own = required(flow_.reading_of(key, DataFlow::Side::kActual), key);
    check("expect_same", {literal(same.tensor), expression_of(own), expression_of(other)});
  }

  void add_values(const DataFlow::Key& key, const Grid<double>& expected,
                  std::vector<double> bounds) {
    const Reading reading = required(flow_.reading_of(key, DataFlow::Side::kActual), key);
    const std::vector<bool> unknown = flow_.rests_on_stand_in(key);
    if (std::ranges::count(unknown, false) == 0) return;
    if (reading.empty()) required(std::nullopt, key);
    for (std::size_t cell = 0; cell < bounds.size(); ++cell) {
      if (unknown[cell]) bounds[cell] = HUGE_VAL;
    }
    const Shape shape{expected.rows(), expected.cols()};
    check("expect_within", {literal(std::get<1>(key)), expression_of(reading),
                            file_of("expected", {{"expected", doubles(shape, expected.cells())},
                                                 {"bound", doubles(shape, bounds)}})});
  }

  void add(const ExpectedChoices& choices) {
    const Grid<double> expected = values_of(choices.expected);
    const Comparison comparison(expected, choices.expected);
    const Shape shape{expected.rows(), expected.cols()};
    const Tensor bounds =
        Tensor::generate(DType::kF64, shape, [&](Index cell) { return comparison.bound_at(cell); });
    check("expect_choices",
          {calls_.back().variable, literal(choices.choices), literal(choices.weights),
           file_of("expected", {{"expected", doubles(shape, expected.cells())},
                                {"bound", bounds},
                                {"columns", Tensor::from_grid(DType::kI32, choices.columns)}}),
           literal(choices.rest_unchosen)});
  }

  void add(const ExpectedLayout& expected) {
    const auto& [dtype, shape, strides] = expected.layout;
    check("expect_layout",
          {calls_.back().variable, literal(expected.tensor), literal(std::string(name_of(dtype))),
           list_of(shape), list_of(strides)});
  }

  void add(const ExpectedFact& fact) {
    const auto giver = std::ranges::find_if(
        calls_.rbegin(), calls_.rend(),
        [&](const Called& called) { return called.facts.contains(fact.name); });
    const std::string& variable = giver == calls_.rend() ? calls_.back().variable : giver->variable;
    if (facts_.has(fact.name) || variable != giver_) flush_facts();
    giver_ = variable;
    facts_.set(fact.name, fact.pattern);
  }

  void add(const ExpectedCount& count) { counts_.set(count.name, count.grows); }

  void flush_facts() {
    if (!facts_.entries().empty())
      check("expect_facts", {giver_, dictionary_of(std::exchange(facts_, {}))});
    if (counts_.entries().empty()) return;
    const auto before = std::find_if(calls_.rbegin() + 1, calls_.rend(), [&](const Called& called) {
      return called.operation == calls_.back().operation;
    });
    check("expect_growth",
          {before->variable, calls_.back().variable, dictionary_of(std::exchange(counts_, {}))});
  }

  void add(const Stops& stops) { open_.emplace_back(stops, Code()); }

  void add(const EndOfStops& /*end*/) {
    const auto [stops, body] = open_.back();
    open_.pop_back();
    if (body.empty()) return;
    const auto names = [](const Words& operations) {
      std::vector<Code> items(operations.size());
      std::ranges::transform(operations, items.begin(), literal);
      return list_of(items);
    };
    checks_ += stops.required ? 1 : 0;
    say(Code("with ", "") + (stops.required ? "kernel.must_stop(" : "kernel.may_stop(") +
        Code("refusing=", "/*refusing=*/") + names(stops.refusing) +
        Code(", failing=", ", /*failing=*/") + names(stops.failing) + Code("):", ", [&] {") +
        indented(body) + Code("", "\n})"));
  }

  void add(const NewWorker& worker) {
    end_part();
    script_.parts.push_back({worker.spec});
  }

  void add(const Tolerated& /*tolerated*/) {}

  void end_part() {
    flush_facts();
    while (!open_.empty()) add(EndOfStops{});
  }

  static Reading required(std::optional<Reading> reading, const DataFlow::Key& key) {
    if (!reading)
      throw InputError("no test can read " + std::get<1>(key) + " as the property does");
    return *std::move(reading);
  }

  Code expression_of(const Reading& reading) {
    std::vector<Code> factors;
    for (const Factor& factor : reading) {
      std::vector<Code> terms;
      for (const Index call : factor.calls) {
        const std::string& reply = calls_[call].variable;
        terms.push_back(factor.bits == 0 ? call_of(reply + ".values", {literal(factor.tensor)})
                                         : call_of(reply + ".codes",
                                                   {literal(factor.tensor), literal(factor.bits),
                                                    literal(factor.high_first)}));
      }
      Code values = joined(terms, terms.size() > 2 ? "\n+ " : " + ");
      const auto stored = [&](const char* name, const Tensor& tensor) {
        return file_of(name, {{name, tensor}}) + call_of(".values", {literal(name)});
      };
      if (const std::span positions(factor.positions); !positions.empty())
        values = call_of(
            "pick",
            {values, stored("positions",
                            Tensor::from_bits(DType::kI64, {std::ssize(positions)}, positions))});
      if (!factor.table.empty())
        values = call_of(
            "pick",
            {stored("code_values", doubles({std::ssize(factor.table)}, factor.table)), values});
      factors.push_back(values);
    }
    return joined(factors, "\n* ");
  }

  /// "inputs", then "inputs-2". Equal things share a name.
  template <class Thing>
  static std::string name_among(std::map<std::string, Thing>& things, const std::string& kind,
                                const Thing& thing) {
    for (Index number = 1;; ++number) {
      std::string name = number == 1 ? kind : fmt::format("{}-{}", kind, number);
      if (things.try_emplace(name, thing).first->second == thing) return name;
    }
  }

  Code file_of(const std::string& kind, const TensorMap& tensors) {
    return call_of("data.file", {literal(name_among(script_.files, kind, tensors))});
  }

  void check(const std::string& function, const std::vector<Code>& arguments) {
    say(call_of("kernel." + function, arguments));
    ++checks_;
  }

  void say(const Code& statement) {
    (open_.empty() ? script_.parts.back().statements : open_.back().second) +=
        "\n" + statement + Code("", ";");
  }

  const Recording& recording_;
  const Declaration& declaration_;
  DataFlow flow_;
  Script script_;
  std::vector<Called> calls_;
  /// The blocks that have begun, each with its statements so far.
  std::vector<std::pair<Stops, Code>> open_;
  /// Expectations that follow each other become one statement.
  Params facts_;
  std::string giver_;
  Params counts_;
  std::size_t judged_ = 0;
  Index checks_ = 0;
};

}  // namespace

Script script_of(const Recording& recording, const Implementation& implementation) {
  return ScriptWriter(recording, implementation).write();
}

}  // namespace qc
