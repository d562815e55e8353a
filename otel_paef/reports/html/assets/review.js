// What no rule failed and a person should look at: the riskiest runs, missed failures and troubled conversations.

const REVIEWED_RUNS = 20;
const SHOWN_OF_A_KIND = 5;
const SHOWN_WEIGHTS = 3;

/** Pressing the label that a run has takes it away. */
function labelButtons(run, onLabel = () => {}) {
  const mark = () => buttons.forEach((each) => (each.ariaPressed = each.dataset.label === run.label));
  const press = async (label) => {
    const next = run.label === label ? null : label;
    await source.label(run, next);
    run.label = next;
    run.grade = next ?? (run.correctness === null ? null : run.correctness >= 0.5 ? "good" : "bad");
    mark();
    toast(next ? `Labelled ${next}.` : "The label is removed.");
    onLabel();
  };
  const buttons = ["good", "bad"].map((label) =>
    button(
      { class: label, "data-label": label, title: `Key: ${label[0]}`, onclick: attempt(() => press(label)) },
      capital(label),
    ),
  );
  mark();
  return html("div", { class: "labels", role: "group", "aria-label": "Label this run" }, buttons);
}

let riskiest = null;

/** With `reuse`, the runs that have been labelled meanwhile stay in the list. */
async function riskiestRuns(reuse) {
  if (!(reuse && riskiest)) riskiest = await source.riskiest(currentPeriod(), REVIEWED_RUNS);
  return riskiest;
}

function riskModelRow({ accuracy, withheld, labels, heaviest, ...agent }) {
  const raising = heaviest.filter(({ weight }) => weight > 0).slice(0, SHOWN_WEIGHTS);
  return html(
    "li",
    { class: "row" },
    div(
      "what",
      html("strong", {}, whereOf(agent)),
      html(
        "div",
        {},
        withheld
          ? `No risk is given: ${withheld}.`
          : `The riskiest fifth of its runs holds ${chance(accuracy.found_in_riskiest_fifth)} of the failures (AUC ${accuracy.auc.toFixed(2)}, where 0.5 is chance).`,
      ),
      div(
        "quiet",
        `From ${counted(labels.failed, "bad run")} and ${number(labels.good)} good.`,
        !withheld &&
          raising.length > 0 && [" Goes with failure: ", prose(raising.map(({ meaning }) => meaning).join("; ")), "."],
      ),
    ),
  );
}

/** The latest few runs that pass some filters, and a link to all of them. */
async function sampleSection(title, explanation, filters, addressFor) {
  const { runs, total } = await source.runs({ ...currentPeriod(), ...filters }, null, SHOWN_OF_A_KIND);
  const rows = html(
    "ol",
    { class: "rows" },
    runs.slice(0, SHOWN_OF_A_KIND).map((run) => runRow(run, filters, { address: addressFor?.(run) })),
  );
  const all =
    total > SHOWN_OF_A_KIND && div("pager", html("a", { href: addressOf("runs", filters) }, `All ${number(total)}`));
  return total > 0 && section(title, explanation, div("card", rows, all));
}

async function reviewView(parameters, isReturn) {
  const [overview, runs] = [await source.overview(currentPeriod()), await riskiestRuns(isReturn)];
  const order = runs.some((run) => run.risk !== null)
    ? "Risk is learned from labels, and is never a verdict."
    : "Until about 100 of an agent's runs have labels, the lowest scores come first.";
  const rows = runs.map((run) =>
    runRow(run, { from: "review" }, { actions: source.live ? labelButtons(run) : undefined }),
  );
  const showNext = async () => {
    await refresh();
    byId("riskiest")?.querySelector(".open")?.focus();
  };
  const list = div(
    "card",
    html(
      "ol",
      { class: "rows", id: "riskiest" },
      rows.length ? rows : html("li", { class: "row quiet" }, "No run stands out."),
    ),
    source.live &&
      runs.length === REVIEWED_RUNS &&
      div("pager", "Others take the place of those that you label.", button({ onclick: showNext }, "Show the next")),
  );
  return {
    title: "Review",
    content: [
      heading("Review"),
      lead(
        "Runs that nothing failed, and that may still have gone wrong.",
        source.live && " Your labels teach the risk.",
      ),
      await sampleSection(
        "Missed failures",
        "Labelled or reported bad. A rule of your own, or the judge, could catch the next one.",
        { grade: "bad", verdict: "not_failed" },
      ),
      await sampleSection(
        "Signs of trouble in conversations",
        "They fail no run. Open one to see its turns.",
        { signal: "any" },
        conversationAddress,
      ),
      section("Riskiest runs without a label", order, list),
      overview.risk.length > 0 &&
        section(
          "How well the risk ranks runs",
          "Measured on runs that it did not learn from.",
          html("ol", { class: "card rows" }, overview.risk.map(riskModelRow)),
        ),
    ],
  };
}
