#include "suites/tools/compare/report.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "references/base/files.hpp"
#include "references/base/text.hpp"
#include "suites/harness/report/printable.hpp"
#include "suites/tools/compare/keys.hpp"

namespace qc::compare {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPageMark = "<title>quantcheck compare</title>";
constexpr std::string_view kJsonMark = R"("format": "quantcheck-comparison")";

/// The page has no script, and may load nothing.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { margin: 2em; }
p, li { max-width: 60em; overflow-wrap: anywhere; }
table { border-spacing: 2px; margin-bottom: 1.5em; font-size: 13px; }
th { font-weight: 500; padding: 0 .5em; }
td { min-width: 5.5em; padding: .1em .5em; text-align: right; font-variant-numeric: tabular-nums; }
.damaged { background: #b4201f; color: #fff; font-weight: 700; }
.doubted { font-style: italic; outline: 1px dashed #888; }
</style>
)";

constexpr std::string_view kLegend =
    "<h2>Error by layer and module</h2>\n<p>Each cell is the root mean square of the error, as a "
    "share of the original's, after smoothing and rotation. The deeper its blue, the more that is "
    "of what rounding to nearest explains. A red cell with a cross is damaged, and a dashed one "
    "is not judged. Of a layer's experts, the worst is shown. Point at a cell for its name.</p>\n";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    safe += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return safe;
}

std::string cell_of(const Parameter& stored, const Outcome& outcome) {
  constexpr double kDeepestRatio = 4;
  const std::string look = outcome.damage ? R"(class="damaged")"
                           : outcome.in_doubt
                               ? R"(class="doubted")"
                               : fmt::format(R"x(style="background: rgba(47, 120, 220, {:.2f})")x",
                                             0.8 * std::min(1.0, outcome.ratio() / kDeepestRatio));
  return fmt::format(R"(<td {} title="{}: rounding explains {}">{}{}</td>)", look,
                     escaped(full_name(stored)), percent(outcome.explained),
                     outcome.damage ? "&#x2717; " : "", percent(outcome.error));
}

/// The layers of one stack, such as the language model's or a tower's.
struct Chart {
  std::vector<std::string_view> layers;
  std::vector<std::string> columns;
  /// The worst pair, by layer and column.
  std::map<std::pair<std::string_view, std::string>, Index> cells;
};

std::string charts_of(const Pairing& pairing, const std::vector<Outcome>& outcomes) {
  std::map<std::string, Chart> charts;
  const auto badness = [&](Index place) {
    return std::pair(outcomes[place].damage.has_value(), outcomes[place].ratio());
  };
  for (Index place = 0; place < std::ssize(outcomes); ++place) {
    const Parameter& stored = pairing.pairs[place].stored;
    if (stored.is_vector && !outcomes[place].damage) continue;
    const std::string_view layer = layer_name_of(stored.key);
    const std::string column = role_of(std::string_view(stored.key).substr(layer.size()));
    Chart& chart = charts[role_of(layer)];
    if (chart.layers.empty() || chart.layers.back() != layer) chart.layers.push_back(layer);
    if (std::ranges::count(chart.columns, column) == 0) chart.columns.push_back(column);
    Index& worst = chart.cells.try_emplace({layer, column}, place).first->second;
    if (badness(place) > badness(worst)) worst = place;
  }
  std::string html;
  for (const auto& [name, chart] : charts) {
    html += "<table>\n<tr><th></th>";
    for (const std::string_view column : chart.columns)
      html += fmt::format("<th>{}</th>", escaped(column.substr(column.starts_with('.') ? 1 : 0)));
    for (const std::string_view layer : chart.layers) {
      html += fmt::format("</tr>\n<tr><th>{}</th>", escaped(layer));
      for (const std::string& column : chart.columns) {
        const auto cell = chart.cells.find({layer, column});
        html += cell == chart.cells.end()
                    ? "<td></td>"
                    : cell_of(pairing.pairs[cell->second].stored, outcomes[cell->second]);
      }
    }
    html += "</tr>\n</table>\n";
  }
  return html;
}

std::string page_of(const Json& summary, const std::string& charts) {
  constexpr std::size_t kMostFindings = 200;
  const auto text = [](const Json& value) { return escaped(value.get<std::string>()); };
  std::string html = fmt::format(
      "{}{}\n<h1>{}, {}</h1>\n<p><code>{}</code> against <code>{}</code>: {} weights in {} "
      "modules.{}</p>\n<ul>\n",
      kHead, kPageMark, counted(summary["errors"], "error"),
      counted(summary["warnings"], "warning"), text(summary["quantized"]), text(summary["float"]),
      summary["weights"].get<Index>(), summary["compared_modules"].get<Index>(),
      summary["not_checked"].empty() ? "" : " Not all could be compared.");
  const Json& findings = summary["findings"];
  for (std::size_t at = 0; at < std::min(findings.size(), kMostFindings); ++at) {
    const Json& finding = findings[at];
    html +=
        fmt::format("<li><b>{} [{}]</b> <code>{}</code><br>{}</li>\n", text(finding["severity"]),
                    text(finding["check"]), text(finding["module"]), text(finding["message"]));
  }
  if (findings.size() > kMostFindings)
    html += fmt::format("<li>And {} more; --json lists them all.</li>\n",
                        findings.size() - kMostFindings);
  return fmt::format("{}</ul>\n{}{}</html>\n", html, kLegend, charts);
}

void require_replaceable(const fs::path& file, std::string_view mark,
                         const std::vector<fs::path>& inputs) {
  require_not_an_input(file, inputs);
  std::error_code ignored;
  for (const fs::path& input : inputs) {
    if (fs::equivalent(fs::absolute(file).parent_path(), input, ignored))
      throw InputError(
          file, "would lie in the checkpoint " + input.string() + "; give --report another place");
  }
  if (is_taken(file) &&
      (!fs::is_regular_file(file, ignored) || contents_of(file).find(mark) == std::string::npos)) {
    throw InputError(file,
                     "is not a report of compare, so it is not replaced; move it, or give --report "
                     "another place");
  }
}

}  // namespace

Report::Report(const fs::path& path, const std::vector<fs::path>& inputs) : page_(path) {
  if (path.extension() != ".html") {
    page_ = path / "report.html";
    json_ = path / "report.json";
    require_replaceable(json_, kJsonMark, inputs);
  }
  require_replaceable(page_, kPageMark, inputs);
  std::error_code error;
  fs::create_directories(fs::absolute(page_).parent_path(), error);
  for (const fs::path& file : {page_, json_}) {
    if (!error && !file.empty()) fs::remove(file, error);
  }
  if (error) throw InputError(path, "cannot hold a report: " + error.message());
}

void Report::write(const Json& summary, const Pairing& pairing,
                   const std::vector<Outcome>& outcomes) const {
  write_file(page_, page_of(summary, charts_of(pairing, outcomes)));
  if (json_.empty()) return;
  Json report = merged({{"format", "quantcheck-comparison"}, {"version", 1}}, summary);
  Json& modules = report["modules"] = Json::array();
  for (Index place = 0; const Outcome& outcome : outcomes) {
    const Parameter& stored = pairing.pairs[place++].stored;
    if (stored.is_vector) continue;
    modules.push_back({{"module", stored.module},
                       {"part", stored.part},
                       {"error", outcome.error},
                       {"explained", outcome.explained},
                       {"damaged", outcome.damage.has_value()}});
  }
  write_file(json_, pretty(report));
}

}  // namespace qc::compare
