// The script's own types. Those of the data that it is given are in types.d.ts.

/** What an element can hold. Absent children are left out. */
type Child = Node | string | false | 0 | null | undefined | Child[];
type Attributes = Record<string, unknown>;
/** The parameters of an address or of a request. Absent ones are left out. */
type Query = Record<string, string | number | false | null | undefined>;
type Address = Record<string, string>;

interface Pack {
  tables: Record<string, { columns: string[]; texts: number[] }>;
  texts: string[];
  rows: unknown[][];
}
interface Unpacked {
  index: number;
  pack: Pack;
}
interface Step extends StepRecord, Unpacked {}
interface Run extends RunRecord, Unpacked {
  steps?: Step[];
  groups?: GroupRecord[];
  content?: RunContent | null;
}
type RunName = { trace_id: string; top_span_id?: string };
type Label = Pick<Run, "label" | "note" | "labelled_root_causes">;
type Names = Record<string, string[]>;
type RunPage = { runs: Run[]; next: string | null; total: number | null };

interface Saved {
  about: About;
  overview: Overview;
  services: Record<string, Overview>;
  to_review: number[];
  briefs: Record<string, string>;
  contents: Record<string, RunContent>;
  runs: Pack;
}
interface PageData {
  saved: Saved | null;
  categories: Record<string, string>;
  rules: Record<string, string>;
  signals: Record<string, string>;
}

/** The questions that a saved file and the server both answer. A scope is a period and a service. */
interface Source {
  about(): Promise<About & Partial<SidecarNotes> & { keeps_content?: boolean }>;
  overview(scope: Address): Promise<Overview>;
  names(): Promise<Names>;
  group(id: string, scope: Address): Promise<FailureGroup>;
  runs(filters: Address, cursor?: string | null, limit?: number): Promise<RunPage>;
  toReview(scope: Address, limit: number): Promise<Run[]>;
  turns(conversation: string, service: string): Promise<TurnSummary[]>;
}

interface View {
  title: string;
  content: Child;
  tab?: string;
  /** Where Esc leads, and the key of this view's row there. */
  back?: string;
  key?: string;
  /** The HTTP status of the error that it shows in place of a view, or 0 for no answer. */
  error?: number;
  /** It is too costly to load again unasked. */
  isCostly?: () => boolean;
  /** Called once it is on the page. It may return the element to focus. */
  shown?: () => HTMLElement | null;
  resized?: () => void;
  /** Returns whether there was something to close. */
  close?: () => boolean;
}
/** Why a view is built: the reader went to it, came back or reloaded, or it is being kept current. */
type Occasion = "visit" | "return" | "refresh";
type ViewMaker = (parameters: Address, occasion: Occasion) => Promise<View>;

interface GraphNode {
  step: Step;
  row: number;
  column: number;
  element: HTMLElement;
}
interface GraphEdge {
  from: GraphNode;
  to: GraphNode;
  kind: string;
  lane?: number;
  /** Of its lane. */
  x?: number;
  faint?: boolean;
}
type Link = [from: number, to: number, kind: string];
type SelectStep = (index: number, opensPanel: boolean) => void;
