// The first view: how many runs failed, the alerts that are up, and the failure groups.

const GROUPS_AT_ONCE = 200;
const SHOWN_RELEASES = 3;
const STATES = {
  new: ["bad", "First seen in the last day"],
  regressed: ["bad", "It has come back, or become more frequent"],
  ongoing: ["warn", "It still happens"],
  resolved: ["good", "It has stopped for longer than chance explains"],
  muted: ["", "New runs do not fail or alert for it"],
};
const VERDICT_MEANINGS = {
  failed: "a failure that nothing mended",
  recovered: "a step failed, and the agent coped",
  ok: "no failure was found",
  unknown: "the trace does not show the outcome",
};

const stateTag = ({ state }) =>
  html("span", { class: `tag ${STATES[state][0]}`, title: STATES[state][1] }, capital(state));

/** Whether an alert names this release or model as the one that the group's rise came with. */
const isBlamed = (overview, group, kind, name) =>
  name && overview.alerts.some((alert) => alert.group === group.id && alert[kind] === name);

/** The group's rate in the latest releases, and in the one where it failed most. */
function releaseRates(group, overview) {
  const named = group.releases.filter(({ name }) => name);
  const worst = named.toSorted((a, b) => b.failed - a.failed)[0];
  const shown = named
    .filter((release, index) => release === worst || index >= named.length - SHOWN_RELEASES)
    .slice(0, SHOWN_RELEASES + 1);
  const rate = ({ name, runs, failed, rate: share }) =>
    html(
      "span",
      {
        class: isBlamed(overview, group, "release", name) && "blamed",
        title: `Release ${name}: ${number(failed)} of ${counted(runs, "run")}`,
      },
      html("small", {}, name),
      percent(share, 1),
    );
  return div("rates", shown.map(rate));
}

const groupRow = (group, overview) =>
  html(
    "li",
    { class: `row group ${group.state}` },
    div(
      "what",
      html("a", { class: "open", href: groupAddress(group.id), "data-key": group.id }, prose(group.title)),
      div(
        "meta",
        stateTag(group),
        ruleTag(group.rule),
        html(
          "span",
          {},
          dotted(group.service, group.users && counted(group.users, "user"), ["last seen ", moment(group.last)]),
        ),
      ),
    ),
    releaseRates(group, overview),
    trendBars(group),
    div(
      "count",
      html("strong", { "data-unit": group.runs === 1 ? "run" : "runs" }, number(group.runs)),
      quiet(percent(group.rate, 1)),
    ),
  );

function groupTable(overview) {
  const rows = html(
    "ol",
    { class: "rows", id: "groups" },
    overview.groups.map((group) => groupRow(group, overview)),
  );
  const pager = div("pager");
  const showMore = async () => {
    const { groups, more } = await source.groups(currentPeriod(), rows.children.length, GROUPS_AT_ONCE);
    rows.append(...groups.map((group) => groupRow(group, overview)));
    pager.hidden = !more;
  };
  refill(
    pager,
    quiet("The groups with the most runs."),
    source.live && button({ onclick: attempt(showMore) }, "Show more"),
  );
  pager.hidden = overview.groups.length < GROUPS_AT_ONCE;
  const hasReleases = overview.groups.some((group) => group.releases.some(({ name }) => name));
  const titles = ["Failure", hasReleases && "Share of runs, by release", "Trend", "Runs"].map((title) =>
    html("span", {}, title),
  );
  return div(
    `card${hasReleases ? "" : " no-releases"}`,
    html("div", { class: "row group head", "aria-hidden": true }, titles),
    rows,
    pager,
  );
}

function verdictTiles({ verdicts, runs }) {
  const tile = ([verdict, meaning]) =>
    (verdicts[verdict] || verdict !== "unknown") &&
    html(
      "a",
      { class: "card tile", href: addressOf("runs", { verdict }) },
      verdictLabel(verdict),
      html(
        "span",
        { class: "figure" },
        number(verdicts[verdict] ?? 0),
        " ",
        html("small", {}, percent(verdicts[verdict] ?? 0, runs)),
      ),
      quiet(meaning),
    );
  return div("tiles", Object.entries(VERDICT_MEANINGS).map(tile));
}

function spreadLine({ spread: { runs, causes, propagated }, verdicts }) {
  const among = runs < verdicts.failed ? `In the latest ${counted(runs, "failed run")}, ` : "";
  const share = `${number(propagated)} of ${counted(causes + propagated, "failing step")} (${percent(propagated, causes + propagated)})`;
  return (
    propagated > 0 &&
    html(
      "p",
      { class: "footnote", id: "propagated" },
      `${among}${share} only inherited the failure of an earlier step.`,
    )
  );
}

function rateLine({ runs, judged, failureRate: { value, low, high } }) {
  const figures = `${percent(value, 1)} (95% interval ${percent(low, 1)} to ${percent(high, 1)})`;
  const basis = judged ? `The judge read ${number(judged)} of ${counted(runs, "run")}.` : "Only rules looked.";
  return ` ${judged && judged < runs ? "The estimated" : "The"} failure rate is ${figures}. ${basis}`;
}

function noRuns() {
  if (!source.live)
    return lead("No trace had a model or tool call. ", code("otel-paef doctor FILE"), " says what the traces lack.");
  if (Object.keys(currentPeriod()).length) return lead("None ended in this period. Choose a longer one above.");
  return lead("A run appears here a few seconds after the sidecar gets its last span.");
}

async function overviewView() {
  const overview = await source.overview(currentPeriod());
  const { runs, verdicts, groups, alerts, missed, troubled } = overview;
  const toReview = dotted(
    missed > 0 && `${counted(missed, "bad run")} that nothing failed`,
    troubled > 0 && `${counted(troubled, "conversation")} with signs of trouble`,
  );
  return {
    title: "Failures",
    refreshes: true,
    content: [
      heading(runs ? `${number(verdicts.failed ?? 0)} of ${counted(runs, "run")} failed` : "No agent runs"),
      runs
        ? [lead(stretch(overview.start, overview.end), ". Times are UTC.", rateLine(overview)), verdictTiles(overview)]
        : noRuns(),
      alertSection(
        "Alerts that are up",
        alerts.filter((alert) => !alert.cleared),
      ),
      groups.length > 0 &&
        section(
          "What broke",
          "Runs that failed for the same reason are one group.",
          groupTable(overview),
          spreadLine(overview),
        ),
      runs > 0 &&
        !groups.length &&
        section(
          "What broke",
          "No failure was found. Rules find the faults that are certain; a judge model finds more.",
        ),
      toReview.length > 0 && section("Also worth a look", html("a", { href: addressOf("review") }, toReview)),
      alertSection(
        "Alerts that have cleared",
        alerts.filter((alert) => alert.cleared),
      ),
    ],
  };
}
