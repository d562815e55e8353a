// A conversation's turns, oldest first, with the signs of trouble in each.

const MOST_TURNS = 200;
const TURNS_AROUND = 5;

/** Its latest turns, oldest first, and how many there are in all. */
async function turnsOf(parameters) {
  const { runs, total } = await source.runs(picked(parameters, ["conversation", "service"]), null, MOST_TURNS);
  return { turns: runs.toSorted((a, b) => a.start - b.start), total };
}

/** Each sign in words, with a link to the earlier turn that it points to. */
function signLines(run, turns) {
  return run.signals.map(([signal, suspect]) => {
    const position = turns.findIndex((turn) => turn.id === suspect) + 1;
    const link =
      suspect &&
      html("a", { href: addressOf("run", { trace: suspect }) }, position ? `turn ${position}` : "an earlier turn");
    return div("sign", capital(data.signals[signal]), link ? [". Look at ", link, "."] : ".");
  });
}

/** In a run: where it stands in its conversation. */
function turnStrip(run, turns) {
  const own = turns.findIndex((turn) => runKey(turn) === runKey(run));
  const link = (turn, index) =>
    Math.abs(index - own) <= TURNS_AROUND &&
    html(
      "a",
      {
        class: `turn ${turn.verdict}${turn.signals.length ? " troubled" : ""}`,
        href: runAddress(turn, { from: "conversation" }),
        "aria-current": index === own && "step",
        "aria-label": `Turn ${index + 1}, ${turn.verdict}`,
      },
      `${index + 1}`,
    );
  const title = own < 0 ? "Its conversation" : `Turn ${own + 1} of ${turns.length}`;
  return (
    (turns.length > 1 || run.signals.length > 0) &&
    div("turns", html("a", { href: conversationAddress(run) }, title), turns.map(link), signLines(run, turns))
  );
}

async function conversationView(parameters) {
  const { turns, total } = parameters.conversation ? await turnsOf(parameters) : { turns: [] };
  if (!turns.length) throw new SourceError("no run here belongs to that conversation", 404);
  const row = (turn, index) => {
    const remarks = [signLines(turn, turns), turn.turnsMissing && div("quiet", "Earlier turns were not seen.")];
    const element = runRow({ ...turn, signals: [] }, { from: "conversation" }, { remarks });
    element.prepend(html("span", { class: "ordinal" }, `${index + 1}`));
    return element;
  };
  return {
    title: "Conversation",
    tab: "runs",
    content: [
      heading(`A conversation of ${counted(total, "turn")}`),
      lead(
        dotted(
          whereOf(turns[0]),
          stretch(turns[0].start, turns.at(-1).start),
          total > turns.length && `the latest ${turns.length} are listed`,
        ),
      ),
      html("ol", { class: "card rows conversation" }, turns.map(row)),
    ],
  };
}
