// Draws a quantcheck-report. Its strings may come from a stranger's checkpoint, so they reach the
// page only through element(), as text.
"use strict";

const VERDICTS = {
  "passed": ["Passed", "good"],
  "failed": ["Failed", "bad"],
  "incomplete": ["Incomplete", "warn"],
  "nothing-checked": ["Nothing was checked", "warn"],
};

/** The greatest error over bound of each colour of a map. JSON has null for what is not finite. */
const LEVELS = [[0.5, "≤ ½"], [1, "≤ 1"], [10, "≤ 10"], [1000, "≤ 1,000"], [Infinity, "more"]];
const NOT_FINITE = LEVELS.length;

const MUTATION_CELLS = {
  killed: ["●", "good", "goes red"],
  passed: ["○", "plain", "reaches the bug and stays green"],
  missed: ["✕", "bad", "should go red, by the bug's record, and stays green"],
};

// Building blocks

/** Spells out controls, and the marks that reorder or break a line. */
function printable(text) {
  return String(text).replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (mark) => {
    const code = mark.charCodeAt(0).toString(16);
    return mark < "\x80" ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/** element("td.number.bad", child, [more]). A child that is null, undefined or false is left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length > 0) node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if ((child ?? false) !== false) node.append(printable(child));
  }
  return node;
}

const titled = (title, node) => Object.assign(node, {title: printable(title)});
const badge = (text, tone) => element(`span.badge.${tone}`, text);
const number = (value) => value.toLocaleString("en-US");
const percent = (share) =>
  share.toLocaleString("en-US", {style: "percent", maximumSignificantDigits: 2});
const sum = (values) => values.reduce((total, value) => total + value, 0);
const distinct = (values) => [...new Set(values)].sort();

function section(id, title, caption, ...content) {
  const heading = [element("h2", title), caption && element("p.caption", caption)];
  return Object.assign(element("section", heading, content), {id});
}

function table(selector, headings, rows) {
  const body = element("tbody", rows.map((cells) => element("tr", cells)));
  return element("div.scroll", element(selector, element("thead", element("tr", headings)), body));
}

const upright = (name) => element("th", element("span", name));

// The verdict

function verdictOf(report) {
  if (report.verdict) return report.verdict;
  const {bugs, problems} = report.mutation;
  if (problems.length > 0 || bugs.some((bug) => bug.status !== "killed")) return "failed";
  if (report.error) return "incomplete";
  return bugs.length > 0 ? "passed" : "nothing-checked";
}

function totalsOf(report) {
  if (report.mutation) {
    const count = (status) => report.mutation.bugs.filter((bug) => bug.status === status).length;
    return ["killed", "survived", "not-reached"].map((name) => [name.replace("-", " "), count(name)]);
  }
  const totals = ["passed", "failed", "skipped"].map((name) => [name, report[name]]);
  return report.expected_failures > 0 ? [...totals, ["known", report.expected_failures]] : totals;
}

function header(report) {
  const [title, tone] = VERDICTS[verdictOf(report)];
  document.title = `${title} · quantcheck`;
  const settings = [
    `quantcheck ${report.release ?? ""}`,
    report.tier && `${report.tier} tier`,
    report.seed !== undefined && `seed ${report.seed}`,
    report.shards > 1 && `shard ${report.shard}/${report.shards}, not the whole run`,
  ];
  const totals = totalsOf(report).map(([name, count]) =>
    element("div", element("dt", name), element("dd", number(count))));
  return element(`header.${tone}`,
    element("div", element("h1", title), element("p", report.implementation),
      element("p.caption", settings.filter(Boolean).join(" · "))),
    element("dl.totals", totals));
}

function notices(report) {
  const missed = (report.properties ?? []).filter((each) => each.missed_edges.length > 0).map(
    (each) => `${each.id}: no case was in these edge classes: ${each.missed_edges.join(", ")}`);
  const biased = (report.properties ?? []).filter((each) => each.bias).map(
    (each) => `${each.id} fails the test of gain, in ${each.bias}`);
  const complaints = [...missed, ...biased, ...report.stale_entries ?? [], ...report.mutation?.problems ?? []];
  return [
    report.error !== undefined && element("p.notice.warn", `The run is incomplete: ${report.error}`),
    report.emulated !== undefined && element("p.notice.warn",
      `This run was emulated: ${report.emulated} machine code ran on an interpreter, and not on a GPU.`),
    (report.unchecked ?? []).map((text) => element("p.notice.warn", `Not checked: ${text}`)),
    Object.entries(report.withdrawn ?? {}).map(
      ([operation, reason]) => element("p.notice.warn", `${operation} was withdrawn: ${reason}`)),
    complaints.map((text) => element("p.notice.bad", text)),
  ];
}

// Failures

/** "token 3" or "column 8–15": the elements in one cell of a map's axis. */
function extent(axis, first, last = first) {
  const [from, to] = [first * axis.step, Math.min((last + 1) * axis.step, axis.size) - 1];
  return `${axis.name} ${from === to ? from : `${from}–${to}`}`;
}

function errorMap(map) {
  const rows = map.error_over_bound;
  const width = rows[0]?.length ?? 0;
  const cells = rows.map((ratios, row) => ratios.map((ratio, col) => {
    const level = ratio === null ? NOT_FINITE : LEVELS.findIndex(([most]) => ratio <= most);
    const worst = ratio === null ? "not finite" : `${ratio.toPrecision(3)} × its bound`;
    return titled(`${extent(map.row, row)}, ${extent(map.col, col)}: ${worst}`,
      element(`i.level-${level}`));
  }));
  const grid = element("div.map", cells);
  grid.style.gridTemplateColumns = `repeat(${width}, 1fr)`;
  grid.style.height = `${Math.min(Math.max(14 * rows.length, 36), 192)}px`;
  const legend = [...LEVELS.map(([, label]) => label), "not finite"].map((label, level) =>
    element("span", element(`i.level-${level}`), label));
  return element("figure",
    element("figcaption", `Error over bound in ${map.tensor}; above 1 is wrong`), grid,
    element("p", `↓ ${extent(map.row, 0, rows.length - 1)}, → ${extent(map.col, 0, width - 1)}`),
    element("p.legend", legend));
}

function rerunBadge({runs, failing_runs: failing}) {
  if (runs === 1) return badge("not rerun", "plain");
  return failing === runs ? badge(`deterministic: ${runs} of ${runs} runs`, "plain")
                          : badge(`flaky: ${failing} of ${runs} runs`, "warn");
}

function failureCard(failure) {
  const {stage, cause, replay, map} = failure;
  const fields = [
    ["case", failure.case],
    ["what", failure.message],
    ["where", failure.where],
    ["trigger", failure.trigger],
    ["stage", stage && `${stage.property} is the first to fail alone: ${stage.kind}\n${stage.message}`],
    ["cause", cause ? `${cause.words} (${cause.kind})` : failure.cause_searched && "not known"],
    ["bounds", failure.passes_as && `it passes with the numerics '${failure.passes_as}'`],
    ["replay", replay, "dd.command"],
    ["expect", failure.expect && JSON.stringify(failure.expect), "dd.command"],
  ].filter(([, text]) => text);
  const kind = failure.operation ? `${failure.kind} in ${failure.operation}` : failure.kind;
  return element("article.failure",
    element("h3", failure.property, badge(kind, "bad"), rerunBadge(failure)),
    element("div",
      element("dl.fields", fields.map(([label, text, selector = "dd"]) =>
        [element("dt", label), element(selector, text)])),
      map && errorMap(map)));
}

function failures(properties) {
  const all = properties.flatMap((each) => each.failures);
  return all.length > 0 && section("failures", "Failures",
    "The first of each kind in each property, shrunk.", all.map(failureCard));
}

// Properties

function statusOf(property) {
  if (property.failed > 0 || property.missed_edges.length > 0 || property.bias) return badge("failed", "bad");
  if (Object.keys(property.expected_failures).length > 0) return badge("known", "warn");
  return property.passed > property.declined ? badge("passed", "good") : badge("not checked", "warn");
}

function edgeClasses(property) {
  const edges = Object.entries(property.edges);
  const hit = edges.filter(([, count]) => count > 0).length;
  const items = edges.map(([name, count]) =>
    element(count > 0 ? "li" : "li.missed", `${name}: ${number(count)}`));
  return edges.length > 0 &&
    element("details", element("summary", `${hit} of ${edges.length}`), element("ul", items));
}

function propertyRow(property) {
  const bounded = property.median_bound_over_value > 0;
  const used = property.worst_error_over_bound ?? 0;
  return [
    element("td.name", property.id),
    element("td", statusOf(property)),
    ["passed", "failed", "skipped"].map((name) => element("td.number", number(property[name]))),
    element("td.number", bounded && percent(property.median_bound_over_value)),
    element("td.number", bounded && [percent(used), Object.assign(element("meter"), {value: used})]),
    element("td.edges", edgeClasses(property)),
  ];
}

function propertyTable(properties) {
  const numbers = ["Passed", "Failed", "Skipped", "Bound", "Used"];
  const headings = [element("th", "Property"), element("th", "Result"),
    numbers.map((name) => element("th.number", name)), element("th", "Edge classes hit")];
  return section("properties", "Properties",
    "Bound is the typical error allowed, as a share of the value. Used is the most that a passing " +
    "element took of its bound.", table("table.list", headings, properties.map(propertyRow)));
}

/** A table of what the properties count by text, in the member of the section's name. */
function reasons(properties, member, title, heading) {
  const rows = properties.flatMap((each) => Object.entries(each[member]).map(([text, count]) =>
    [element("td.name", each.id), element("td.number", number(count)), element("td", text)]));
  const headings = [element("th", "Property"), element("th.number", "Cases"), element("th", heading)];
  return rows.length > 0 && section(member, title, null, table("table.list", headings, rows));
}

// Matrices

function coverageCell(place, cells) {
  const [passed, failed, known, unchecked] = ["passed", "failed", "expected_failures", "unchecked"]
    .map((name) => sum(cells.map((cell) => cell[name])));
  const [selector, text] =
    failed > 0 ? ["td.bad", `✕ ${number(failed)}`] :
    known > 0 ? ["td.warn", `! ${number(known)}`] :
    passed > 0 ? ["td.good", number(passed)] :
    unchecked > 0 ? ["td.plain", "–"] : ["td", ""];
  return titled(`${place}: ${passed} passed, ${failed} failed, ${known} failed as expected, ` +
    `${unchecked} skipped or refused`, element(selector, text));
}

function coverage(properties) {
  const cells = properties.flatMap((each) => each.coverage);
  const shapes = distinct(cells.map((cell) => cell.exclude));
  const nameOf = (shape) => shape || "one layer alone";
  const rows = distinct(cells.map((cell) => cell.layout)).map((layout) => [
    element("th", layout),
    shapes.map((shape) => coverageCell(`${layout}, ${nameOf(shape)}`,
      cells.filter((cell) => cell.layout === layout && cell.exclude === shape))),
  ]);
  return rows.length > 0 && section("coverage", "Layouts against exclude shapes",
    "Cases that passed. ✕ failed; ! failed as expected; – all were skipped or refused. An empty " +
    "cell had no case: not every layout can spell every shape.",
    table("table.matrix", [element("th"), shapes.map(nameOf).map(upright)], rows));
}

function bugRow(bug, tests) {
  const cells = tests.map((test) => {
    const [mark, tone, meaning] = MUTATION_CELLS[bug.cells[test]] ?? [];
    return mark ? titled(`${test} ${meaning}`, element(`td.${tone}`, mark)) : element("td");
  });
  return [
    titled(`${bug.title} (${bug.kind})`, element("th", bug.id)),
    element(bug.status === "killed" ? "td.good" : "td.bad", bug.status.replace("-", " ")),
    cells,
  ];
}

function mutationMatrix({tests, bugs}) {
  const survivorsFirst = [...bugs].sort((a, b) => (a.status === "killed") - (b.status === "killed"));
  const key = Object.values(MUTATION_CELLS).map(([mark, , meaning]) => `${mark} ${meaning}`);
  return section("mutation", "Bugs against tests",
    `${key.join("; ")}. A test with an empty cell does not reach the bug.`,
    table("table.matrix.dense", [element("th"), element("th"), tests.map(upright)],
      survivorsFirst.map((bug) => bugRow(bug, tests))));
}

function draw(report) {
  const {properties, mutation} = report;
  return element("main", header(report), notices(report),
    properties && [
      failures(properties),
      propertyTable(properties),
      coverage(properties),
      reasons(properties, "skips", "Skips", "Reason"),
      reasons(properties, "expected_failures", "Expected failures", "Entry"),
      reasons(properties, "notes", "Notes", "Note"),
    ],
    mutation && mutationMatrix(mutation));
}

// A seed can have more digits than a JavaScript number holds.
const keepSeed = (key, value, context) =>
  key === "seed" && typeof value === "number" ? context?.source ?? value : value;
document.getElementById("page").replaceWith(
  draw(JSON.parse(document.getElementById("report").textContent, keepSeed)));
