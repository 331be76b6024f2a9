// Calls a C plug-in in a process of its own, and judges what it gives. A crash or a hang is then a
// failure like any other. kernel.py has the same functions in Python, and says what each does.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <set>
#include <thread>
#include <type_traits>
#include <variant>

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "tensors.hpp"

namespace kernel_harness {

using Names = std::set<std::string>;

inline std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? fallback : value;
}

class Data {
 public:
  Data(const std::filesystem::path& test, std::string name)
      : folder_(variable_or("KERNEL_TEST_DATA", std::filesystem::absolute(test).parent_path())),
        name_(std::move(name)) {}

  std::string beside(const std::string& path) const { return folder_ / path; }
  std::string path(const std::string& kind) const { return beside(name_ + "." + kind); }
  Tensors file(const std::string& kind) const {
    return read_safetensors(path(kind + ".safetensors"));
  }

 private:
  std::filesystem::path folder_;
  std::string name_;
};

struct Reply : Tensors {
  void* state = nullptr;
  std::map<std::string, std::string> facts;
};

struct Attribute {
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Attribute(Integer integer) : value(static_cast<std::int64_t>(integer)) {}
  Attribute(double real) : value(real) {}
  Attribute(const char* text) : value(std::string(text)) {}

  std::variant<std::int64_t, double, std::string> value;
};

struct Call {
  explicit Call(std::string name, const Reply& loaded = {})
      : operation(std::move(name)), state(loaded.state) {}

  Call& attributes(const std::map<std::string, Attribute>& values) {
    settings.insert(values.begin(), values.end());
    return *this;
  }
  Call& folder(const std::string& name, const std::string& path) {
    require(std::filesystem::is_directory(path), "there is no folder ", path);
    return attributes({{name, path.c_str()}});
  }
  Call& inputs(const Tensors& file) {
    tensors.insert(file.tensors.begin(), file.tensors.end());
    return *this;
  }
  Call& input_from(const std::string& name, const Reply& reply, const std::string& tensor) {
    tensors[name] = reply[tensor];
    return *this;
  }
  Call& repeat(const std::string& name, std::int64_t times) {
    Tensor& tensor = tensors.at(name);
    const std::string once = tensor.bytes;
    for (std::int64_t copy = 1; copy < times; ++copy) tensor.bytes += once;
    tensor.shape[0] *= times;
    return *this;
  }
  Call& output(const std::string& name, const std::string& dtype, const Sizes& shape) {
    tensors[name] = {&type_of(dtype), shape, {}, {}, true};
    return *this;
  }
  Call& strides(const std::string& name, const Sizes& steps) {
    tensors.at(name).strides = steps;
    return *this;
  }
  Call& page_after() {
    page = Page::kAfter;
    return *this;
  }
  Call& page_before() {
    page = Page::kBefore;
    return *this;
  }
  Call& watched() {
    is_watched = true;
    return *this;
  }

  std::string operation;
  void* state;
  std::map<std::string, Attribute> settings;
  std::map<std::string, Tensor> tensors;
  Page page = Page::kNone;
  bool is_watched = false;
};

struct Stopped : std::runtime_error {
  Stopped(const std::string& name, qc_status ending, const std::string& message)
      : std::runtime_error(name + (ending == QC_REFUSED ? ": refused: " : ": error: ") + message),
        operation(name),
        status(ending) {}

  std::string operation;
  qc_status status;
};

inline Values pick(const Values& values, const Values& positions) {
  Values picked(positions.size());
  for (std::size_t i = 0; i < picked.size(); ++i) {
    const auto position = static_cast<std::size_t>(positions[i]);
    require(position < values.size(), "a tensor is too small");
    picked[i] = values[position];
  }
  return picked;
}

/// The plug-in's side of a call.
class Exchange : private qc_call {
 public:
  explicit Exchange(const Call& call) : qc_call(), call_(call) {
    size = sizeof(qc_call);
    state = call.state;
    for (const auto& [name, each] : call.tensors) placed_.try_emplace(name, name, each, call.page);
    tensor = [](qc_call* self, const char* name) -> const qc_tensor* {
      return of(self).placed_.count(name) == 0 ? nullptr : &of(self).placed_.at(name).view;
    };
    integer = attribute<std::int64_t>;
    real = attribute<double>;
    text = attribute<std::string>;
    give = [](qc_call* self, const char* name, const qc_tensor* given) {
      Tensor& copy = of(self).reply_.tensors[name];
      copy = {&type_of("", given->dtype),
              Sizes(given->shape, given->shape + given->ndim),
              {},
              Sizes(given->strides, given->strides + given->ndim)};
      copy.gather(static_cast<const char*>(given->data));
    };
    fact = [](qc_call* self, const char* name, const char* value) {
      of(self).reply_.facts[name] = value;
    };
    keep = [](qc_call* self, void* kept, void (* /*release*/)(void*)) {
      of(self).reply_.state = kept;
    };
    refuse = ending<QC_REFUSED>;
    fail = ending<QC_ERROR>;
    device_lost = ending<QC_DEVICE_LOST>;
  }

  Reply run(qc_operation operation) {
    qc_status status = QC_ERROR;
    try {
      status = operation(this);
    } catch (const std::exception& error) {
      message_ = error.what();
    }
    if (call_.is_watched) {
      const std::string at_return = outputs();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      require(outputs() == at_return, "an output changed after ", call_.operation, " had returned");
    }
    std::map<std::string, Tensor> taken;
    for (const auto& [name, guarded] : placed_) taken[name] = guarded.take();
    if (status != QC_OK) throw Stopped(call_.operation, status, message_);
    for (const auto& [name, guarded] : placed_) {
      if (call_.tensors.at(name).is_output)
        guarded.require_written(reply_.tensors[name] = taken[name]);
    }
    return reply_;
  }

 private:
  static Exchange& of(qc_call* self) { return *static_cast<Exchange*>(self); }

  template <class Held, class Result>
  static Result attribute(qc_call* self, const char* name, Result fallback) {
    const auto& settings = of(self).call_.settings;
    const Held* held =
        settings.count(name) == 0 ? nullptr : std::get_if<Held>(&settings.at(name).value);
    if constexpr (std::is_same_v<Held, std::string>) {
      return held == nullptr ? fallback : held->c_str();
    } else {
      return held == nullptr ? fallback : *held;
    }
  }

  template <qc_status Status>
  static qc_status ending(qc_call* self, const char* reason) {
    of(self).message_ = reason;
    return Status;
  }

  std::string outputs() const {
    std::string bytes;
    for (const auto& [name, guarded] : placed_) {
      if (call_.tensors.at(name).is_output) bytes += guarded.elements().bytes;
    }
    return bytes;
  }

  const Call& call_;
  std::map<std::string, Guarded> placed_;
  Reply reply_;
  std::string message_;
};

class Kernel {
 public:
  Kernel(const std::string& library, double timeout)
      : library_(std::filesystem::absolute(library)), timeout_(timeout) {}

  Kernel& option(const std::string& name, const std::string& value) {
    registry_.options[name] = value;
    return *this;
  }
  Kernel& variable(const std::string& name, const std::string& value) {
    environment_[name] = value;
    return *this;
  }
  Kernel& default_variable(const std::string& name, const std::string& value) {
    return std::getenv(name.c_str()) == nullptr ? variable(name, value) : *this;
  }

  /// To stop in the plug-in under gdb, first `set follow-fork-mode child`.
  void run(const std::function<void(Kernel&)>& test) {
    // A new program, since a GPU's runtime does not survive a fork.
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT(run_and_exit(test), testing::ExitedWithCode(0), "All checks held");
  }

  Reply call(const Call& request) {
    require(registry_.operations.count(request.operation) != 0, "it does not offer ",
            request.operation);
    Exchange exchange(request);
    // A hang ends in SIGALRM.
    ::alarm(static_cast<unsigned>(std::ceil(timeout_)));
    Reply reply = exchange.run(registry_.operations.at(request.operation));
    ::alarm(0);
    return reply;
  }

  void may_stop(const Names& refusing, const Names& failing, const std::function<void()>& block) {
    try {
      block();
    } catch (const Stopped& stop) {
      const Names& allowed = stop.status == QC_REFUSED ? refusing : failing;
      if (stop.status == QC_DEVICE_LOST || allowed.count(stop.operation) + allowed.count("*") == 0)
        throw;
      ++checks_;
    }
  }

  void must_stop(const Names& refusing, const Names& failing, const std::function<void()>& block) {
    may_stop(refusing, failing, [&] {
      block();
      require(false, "it accepted what it should have refused");
    });
  }

  void expect_within(const std::string& name, const Values& actual, const Tensors& file) {
    const Values expected = file.values("expected");
    const Values bound = file.values("bound");
    const auto columns = static_cast<std::size_t>(file["expected"].shape.back());
    check(actual.size() != 0 && actual.size() % expected.size() == 0, name, " has another size");
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const std::size_t at = i % expected.size();
      require(std::isfinite(actual[i]) && std::abs(actual[i] - expected[at]) <= bound[at], name,
              " is wrong at [", at / columns, ", ", at % columns, "]: expected ", expected[at],
              ", got ", actual[i], ", allowed ", bound[at], " either way");
    }
  }

  void expect_same(const std::string& name, const Values& actual, const Values& expected) {
    check(std::equal(begin(actual), end(actual), begin(expected), end(expected)),
          "there is a difference in ", name);
  }

  void expect_choices(const Reply& reply, const std::string& choices, const std::string& weights,
                      const Tensors& file, bool rest_unchosen) {
    const Tensor& columns = file["columns"];
    const std::int64_t places = columns.shape[1];
    Values table(columns.size());
    std::set<std::int64_t> taken;
    for (std::int64_t slot = 0; slot < reply[choices].size(); ++slot) {
      const std::int64_t row = slot / reply[choices].shape[1];
      const auto place = static_cast<std::int64_t>(reply[choices].at(slot));
      const bool is_rest = row >= columns.shape[0];
      const bool valid = place >= 0 && place < places && taken.insert(row * places + place).second;
      check(is_rest && rest_unchosen ? place == -1 : valid, "row ", row, " chose ", place);
      if (is_rest) continue;
      table[row * places + static_cast<std::int64_t>(columns.at(row * places + place))] +=
          reply[weights].at(slot);
    }
    expect_within(weights, table, file);
  }

  void expect_layout(const Reply& reply, const std::string& name, const std::string& dtype,
                     const Sizes& shape, const Sizes& strides) {
    using testing::PrintToString;
    const Tensor& given = reply[name];
    check(given.type->name == dtype && given.shape == shape, name, " is ", given.type->name, " ",
          PrintToString(given.shape), ", and should be ", dtype, " ", PrintToString(shape));
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      require(shape[axis] == 1 || given.strides.at(axis) == strides[axis], name, " has strides ",
              PrintToString(given.strides), ", not ", PrintToString(strides));
    }
  }

  void expect_facts(const Reply& reply, const std::map<std::string, std::string>& patterns) {
    for (const auto& [name, pattern] : patterns) {
      require(reply.facts.count(name) != 0, "there is no fact ", name);
      std::istringstream words(reply.facts.at(name));
      std::string fact;
      for (std::string word; words >> word;) fact += (fact.empty() ? "" : " ") + word;
      check(std::regex_match(fact, std::regex(pattern)), name, " is '", fact,
            "', and should match '", pattern, "'");
    }
  }

  void expect_growth(const Reply& before, const Reply& after,
                     const std::map<std::string, bool>& grows) {
    for (const auto& [name, wanted] : grows) {
      const auto growth = std::stoll(after.facts.at(name)) - std::stoll(before.facts.at(name));
      check(wanted ? growth > 0 : growth == 0, "the count ", name, " grew by ", growth);
    }
  }

 private:
  struct Registry : qc_registry {
    std::map<std::string, std::string> options;
    std::map<std::string, qc_operation> operations;
    std::string message;
  };

  template <class... Parts>
  void check(bool holds, const Parts&... parts) {
    require(holds, parts...);
    ++checks_;
  }

  void load() {
    for (const auto& [name, value] : environment_) ::setenv(name.c_str(), value.c_str(), 1);
    void* library = ::dlopen(library_.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : ::dlsym(library, "quantcheck_plugin_v1");
    if (entry == nullptr) throw std::runtime_error(::dlerror());
    registry_.size = sizeof(qc_registry);
    registry_.offer = [](qc_registry* self, const char* name, qc_operation operation) {
      static_cast<Registry*>(self)->operations[name] = operation;
    };
    registry_.declare = [](qc_registry* /*self*/, const char* /*key*/, const char* /*value*/) {};
    registry_.option = [](qc_registry* self, const char* name, const char* fallback) {
      const auto& options = static_cast<Registry*>(self)->options;
      return options.count(name) == 0 ? fallback : options.at(name).c_str();
    };
    registry_.refuse = registry_.fail = [](qc_registry* self, const char* reason) -> qc_status {
      static_cast<Registry*>(self)->message = reason;
      return QC_ERROR;
    };
    const qc_status status = reinterpret_cast<decltype(&quantcheck_plugin_v1)>(entry)(&registry_);
    require(status == QC_OK, "it cannot start: ", registry_.message);
  }

  [[noreturn]] void run_and_exit(const std::function<void(Kernel&)>& test) {
    try {
      load();
      test(*this);
      require(checks_ > 0, "the test checked nothing");
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      std::_Exit(1);
    }
    std::fputs("All checks held\n", stderr);
    std::_Exit(0);
  }

  std::string library_;
  double timeout_;
  std::map<std::string, std::string> environment_;
  Registry registry_{};
  int checks_ = 0;
};

}  // namespace kernel_harness
