// The list of runs, with its filters and its search.

const PAGE_SIZE = 50;
const TYPING_MILLISECONDS = 200;

const rowsAskedFor = (parameters) => Math.min(Math.max(parseInt(parameters.rows) || 0, PAGE_SIZE), 20_000);

/** What a run is listed as: its failures, or else what it did. */
function runTitle(run) {
  const failures = failuresOf(run);
  if (failures.length) return failures.map((group, index) => [index > 0 && "; ", prose(group.title)]);
  const steps = stepsOf(run);
  const recovered = steps.find((step) => step.verdict === "recovered" && step.evidence);
  if (recovered || run.verdict !== "ok") return prose(recovered?.evidence ?? run.summary, steps);
  const tools = [...new Set(toolsOf(run).map((tool) => tool || "a tool"))];
  if (!tools.length) return "Answers with no tool";
  return [
    "Calls ",
    tools.slice(0, 4).map((tool, index) => [index > 0 && ", ", code(tool)]),
    tools.length > 4 && ` and ${tools.length - 4} more`,
  ];
}

const runTags = (run) => [
  failuresOf(run)
    .slice(0, 1)
    .map((group) => ruleTag(group.rule)),
  run.signals.map(([signal]) => tag("warn", capital(data.signals[signal]))),
  groupsOf(run).some((group) => group.muted) && tag("", "Muted failure"),
  run.risk !== null && tag("", `Risk ${chance(run.risk)}`),
  run.judgeChance !== null && tag("", `Judge ${chance(run.judgeChance)}`),
];

const gradeTag = (run) => run.grade && tag(run.grade, `${run.label ? "Labelled" : "Reported"} ${run.grade}`);

/** `remarks` go under the title, `actions` at the end in place of the time, and `address` replaces the run's own. */
function runRow(run, origin, { remarks, actions, address } = {}) {
  const where = [whereOf(run), run.release, counted(run.stepRows.length, "step"), actions && moment(run.start)];
  return html(
    "li",
    { class: "row run" },
    verdictLabel(run.verdict),
    div(
      "what",
      html("a", { class: "open", href: address ?? runAddress(run, origin), "data-key": runKey(run) }, runTitle(run)),
      run.request && div("request", run.request.slice(0, 300)),
      div(
        "meta",
        html("span", {}, dotted(...where, html("code", { class: "id" }, run.case ?? run.id.slice(0, 8)))),
        runTags(run),
        !actions && gradeTag(run),
      ),
      remarks,
    ),
    actions ?? moment(run.start),
  );
}

function listStatus(list, shown) {
  if (!list.terms.length) return shown ? `${number(shown)} of ${counted(list.total, "run")}` : "No run matches.";
  if (list.done) return shown ? `${number(shown)} of ${counted(list.runs.length, "matching run")}` : "No run matches.";
  return `${counted(shown, "run")} found in the latest ${number(list.read)} of ${number(list.total)}`;
}

/** Fills `card` with the runs that the address asks for. */
async function showRuns(card, reuse) {
  const { view, parameters } = here();
  const list = listFor(parameters, reuse);
  const count = rowsAskedFor(parameters);
  card.list = list;
  card.ariaBusy = true;
  await list.fill(count).finally(() => list === card.list && (card.ariaBusy = null));
  if (list !== card.list) return;
  const shown = list.runs.slice(0, count);
  const origin = { ...picked(parameters, LIST_PARAMETERS), from: view === "runs" ? null : view };
  const showMore = async () => {
    amendAddress({ rows: shown.length + PAGE_SIZE });
    await showRuns(card, true);
    card.querySelectorAll(".open")[shown.length]?.focus();
  };
  const hasMore = !list.done || list.runs.length > count;
  refill(
    card,
    html(
      "ol",
      { class: "rows" },
      shown.map((run) => runRow(run, origin, { remarks: list.reasons(run) })),
    ),
    div(
      "pager",
      html("span", { id: "matches", role: "status" }, listStatus(list, shown.length)),
      hasMore && button({ onclick: attempt(showMore) }, shown.length < count ? "Search further" : "Show more"),
    ),
  );
}

const limitNote = ({ runs }) =>
  source.listed < runs &&
  note(
    `This file lists ${number(source.listed)} of the ${counted(runs, "run")}: the latest, failed ones first. `,
    code("otel-paef ui"),
    " has all that a sidecar stores.",
  );

function filterChoices(overview, names) {
  const plain = (kind) => names[kind].map((name) => [name, name]);
  return {
    verdict: [
      "Verdict",
      [...["failed", "recovered", "ok", "unknown"].map((each) => [each, VERDICTS[each]]), ["not_failed", "Not failed"]],
    ],
    group: [
      "Failure",
      overview.groups.map((group) => [group.id, `${group.title.replaceAll("`", "")} (${number(group.runs)})`]),
    ],
    tool: ["Tool", plain("tool")],
    service: ["Service", plain("service")],
    release: ["Release", plain("release")],
    model: ["Model", plain("model")],
    signal: [
      "Conversation",
      [["any", "Any sign of trouble"], ...Object.entries(data.signals).map(([name, text]) => [name, capital(text)])],
    ],
    grade: [
      "Label",
      [
        ["good", "Good"],
        ["bad", "Bad"],
      ],
    ],
    order: [
      "Order",
      source.live
        ? []
        : [
            ["score", "Lowest score"],
            ["steps", "Most steps"],
          ],
    ],
  };
}

async function runsView(parameters, isReturn) {
  const [overview, names] = [await source.overview(currentPeriod()), await source.names()];
  const card = div("card");
  const notes = div("notes");
  const choices = filterChoices(overview, names);
  const isKnown = (name, value) => !value || choices[name][1].some(([choice]) => choice === value);

  function noteUnknown() {
    const unknown = ["tool", "service", "release", "model"].filter((name) => !isKnown(name, here().parameters[name]));
    refill(
      notes,
      unknown.map((name) => note(`No run here has the ${name} `, code(here().parameters[name]), ".")),
    );
  }

  const change = attempt((changes) => {
    amendAddress({ ...changes, rows: null });
    noteUnknown();
    return showRuns(card, false);
  });

  function select([name, [title, offered]]) {
    const value = parameters[name] ?? "";
    if (!offered.length && !value) return null;
    const all = [
      ["", name === "order" ? "Newest" : "Any"],
      ...offered,
      ...(isKnown(name, value) ? [] : [[value, value]]),
    ];
    const options = all.map(([choice, text]) =>
      html("option", { value: choice, selected: choice === value && "" }, text),
    );
    return html(
      "label",
      {},
      title,
      html("select", { id: name, onchange: ({ target }) => change({ [name]: target.value }) }, options),
    );
  }

  let typing;
  const search = html("input", {
    type: "search",
    id: "q",
    value: parameters.q,
    autocomplete: "off",
    "aria-label": "Search",
    placeholder: "Search ids, failures, tools and evidence",
    oninput() {
      amendAddress({ q: search.value });
      clearTimeout(typing);
      typing = setTimeout(() => search.isConnected && change({}), source.live ? TYPING_MILLISECONDS : 0);
    },
    async onkeydown(event) {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      clearTimeout(typing);
      await change({});
      card.querySelector(".open")?.focus();
    },
  });
  const inContent = html("input", {
    type: "checkbox",
    checked: Boolean(parameters.content) && "",
    onchange: () => change({ content: inContent.checked && "yes" }),
  });
  const isOpen = !isNarrow() || FILTERS.some((name) => parameters[name]);
  noteUnknown();
  await showRuns(card, isReturn);
  return {
    title: "Runs",
    content: [
      heading("Runs"),
      limitNote(overview),
      html(
        "search",
        {},
        div("words", search, about.hasContent && html("label", {}, inContent, "Search content too")),
        html(
          "details",
          { open: isOpen && "" },
          html("summary", {}, "Filters"),
          div("filters", Object.entries(choices).map(select)),
        ),
      ),
      notes,
      card,
    ],
  };
}
