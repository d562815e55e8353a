// One failure group: its impact, its rate over time and by release, and its runs.

function sliceTable(group, overview, kind) {
  const slices = group[`${kind}s`];
  if (!slices.some(({ name }) => name)) return null;
  const extras = ["users", "tokens"].filter((name) => group[name]);
  const figure = (text, isOptional) => html("td", { class: `number${isOptional ? " optional" : ""}` }, text);
  const row = (slice) =>
    html(
      "tr",
      { class: isBlamed(overview, group, kind, slice.name) && "blamed" },
      html(
        "td",
        {},
        slice.name && slice.failed
          ? html("a", { href: addressOf("runs", { group: group.id, [kind]: slice.name }) }, slice.name)
          : (slice.name ?? "Not named"),
      ),
      figure(percent(slice.rate, 1)),
      figure(`${number(slice.failed)} of ${number(slice.runs)}`),
      extras.map((name) => figure(number(slice[name] ?? 0), true)),
    );
  const titles = ["Share", "Runs", ...extras.map(capital)].map((title, index) =>
    html("th", { class: `number${index > 1 ? " optional" : ""}` }, title),
  );
  return div(
    "card slices",
    html(
      "table",
      { id: `${kind}s` },
      html("thead", {}, html("tr", {}, html("th", {}, capital(kind)), titles)),
      html("tbody", {}, slices.map(row).reverse()),
    ),
  );
}

function muteButton(group) {
  const isMuted = group.state === "muted";
  const toggle = async () => {
    await source.mute(group, !isMuted);
    toast(isMuted ? "New runs can fail for it again." : "Muted. New runs no longer fail or alert for it.");
    await refresh();
  };
  const title = isMuted ? "Let it fail runs again" : "For a false alarm: new runs no longer fail or alert for it";
  return button({ onclick: attempt(toggle), title, "data-key": "mute" }, isMuted ? "Unmute" : "Mute");
}

function ruleLine({ rule, category, isFailure }) {
  if (!isFailure) return "These runs are not counted as failures.";
  if (rule === "judge") return ["Found by the judge. ", data.categories[category]];
  if (rule === "workflow") return "It departs from your declared workflow.";
  if (!rule) return "Stored by an earlier version, which did not keep the rule.";
  return Object.hasOwn(data.rules, rule)
    ? html("span", { title: data.rules[rule] }, "Found by the rule ", code(rule), ".")
    : ["Found by your own rule ", code(rule), "."];
}

async function groupView(parameters, isReturn) {
  const overview = await source.overview(currentPeriod());
  const group = await source.group(parameters.group, currentPeriod());
  const runs = div("card");
  await showRuns(runs, isReturn);
  return {
    title: group.title.replaceAll("`", ""),
    tab: "overview",
    back: addressOf("overview"),
    key: group.id,
    content: [
      div("toolbar", html("a", { href: addressOf("overview") }, "← Failures"), source.live && muteButton(group)),
      heading(prose(group.title)),
      div("meta", stateTag(group), ruleTag(group.rule), html("span", {}, dotted(whereOf(group), code(group.id)))),
      html("p", { class: "evidence" }, prose(group.evidence), html("br"), quiet(ruleLine(group))),
      group.state === "muted" &&
        note(
          "Muted: new runs do not fail or alert for it. For other replicas and CI, add ",
          code(group.id),
          " to ",
          code("evaluation.muted_groups"),
          ".",
        ),
      facts(
        [
          ["Runs", [number(group.runs), " ", html("small", {}, percent(group.rate, 1))]],
          ["Users", group.users && number(group.users)],
          ["Tokens spent", group.tokens && number(group.tokens)],
          ["First seen", moment(group.first)],
          ["Last seen", moment(group.last)],
        ],
        "card figures",
      ),
      group.runs > 0 &&
        section("Its share of the runs that were checked for it", null, div("card", trendChart(group, overview))),
      div("pair", sliceTable(group, overview, "release"), sliceTable(group, overview, "model")),
      alertSection(
        "Alerts",
        overview.alerts.filter((alert) => alert.group === group.id),
      ),
      section("Runs", null, runs.list.total < group.runs && limitNote(overview), runs),
    ],
  };
}
