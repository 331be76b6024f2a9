#include <algorithm>
#include <array>
#include <iterator>

#include <fmt/core.h>

#include "generators/layouts/encoder.hpp"
#include "generators/model/exclude_shapes.hpp"
#include "generators/model/gguf_model.hpp"
#include "references/base/lookup.hpp"
#include "references/quant/activation_formats.hpp"
#include "suites/harness/check/catalogue.hpp"
#include "suites/harness/run/bug_record.hpp"
#include "suites/harness/worker/launchers.hpp"
#include "suites/tools/cli/command.hpp"

namespace qc {
namespace {

struct Row {
  std::string id;
  std::string summary;
};
using Rows = std::vector<Row>;

Rows rows_of(const std::ranges::range auto& table) {
  Rows rows;
  for (const auto& entry : table)
    rows.push_back({std::string(entry.id), std::string(entry.summary)});
  return rows;
}

Rows property_rows() {
  Rows rows;
  for (const Suite& suite : all_suites())
    std::ranges::copy(rows_of(suite.properties), std::back_inserter(rows));
  return rows;
}

Rows layout_rows() {
  Rows rows = rows_of(all_encoders());
  std::ranges::copy(rows_of(gguf_layouts()), std::back_inserter(rows));
  return rows;
}

Rows numerics_rows() {
  Rows rows = rows_of(numerics_presets());
  std::ranges::copy(rows_of(numerics_additions()), std::back_inserter(rows));
  return rows;
}

Rows bug_rows() {
  Rows rows;
  for (const BugRecord& bug : known_bugs()) rows.push_back({bug.id, bug.title});
  return rows;
}

Rows family_rows() {
  Rows rows;
  for (const ModelFamily& family : generated_families())
    rows.push_back({std::string(family.id), std::string(family.architecture)});
  return rows;
}

struct Listing {
  std::string_view id;
  Rows (*rows)();
};

constexpr auto kListings = std::to_array<Listing>({
    {"suites", [] { return rows_of(all_suites()); }},
    {"properties", property_rows},
    {"bugs", bug_rows},
    {"layouts", layout_rows},
    {"activations", [] { return rows_of(activation_formats()); }},
    {"exclude-shapes", [] { return rows_of(exclude_shapes()); }},
    {"families", family_rows},
    {"impls", [] { return rows_of(named_implementations()); }},
    {"numerics", numerics_rows},
});

class ListCommand final : public Command {
 public:
  Help help() const override {
    return {"list", "Name what quantcheck knows", {"list suites", "list bugs --json"}};
  }

  void add_options(CLI::App& app) override {
    std::string kinds;
    for (const Listing& listing : kListings)
      kinds += fmt::format("{}{}", kinds.empty() ? "" : ", ", listing.id);
    app.add_option("WHAT", what_, "One of: " + kinds)->required();
  }

  ExitStatus run(const Output& output) override {
    const Rows rows = find_by_id(kListings, what_, "list").rows();
    std::size_t width = 0;
    for (const Row& row : rows) width = std::max(width, row.id.size());
    Json items = Json::array();
    for (const auto& [id, summary] : rows) {
      output.text(fmt::format("{:<{}}  {}\n", id, width, summary));
      items.push_back(Json{{"id", id}, {"summary", summary}});
    }
    output.json(items);
    return ExitStatus::kHeld;
  }

 private:
  std::string what_;
};

const RegisteredCommand kRegistered(make_command<ListCommand>);

}  // namespace
}  // namespace qc
