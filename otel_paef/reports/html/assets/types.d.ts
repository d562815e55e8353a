// Generated from the Python declarations by `python -m tests.support.page_types`. Do not edit.

interface About {
  source: string;
  trace_url: string | null;
}

interface Accuracy {
  auc: number;
  standard_error: number;
  found_in_riskiest_fifth: number;
}

interface AlertView {
  title: string;
  service: string;
  group: string | null;
  release: string | null;
  model: string | null;
  rose_ms: number;
  rise_detail: string;
  cleared_ms: number | null;
  cleared_in: string | null;
  clearing_detail: string | null;
}

type Basis =
  | "structure"
  | "content"
  | "judge";

type Category =
  | "scope_error"
  | "ambiguity_failure"
  | "tool_omission"
  | "verification_gap"
  | "prerequisite_skip"
  | "dependency_violation"
  | "suboptimal_sequence"
  | "category_error"
  | "granularity_mismatch"
  | "type_mismatch"
  | "value_error"
  | "missing_required"
  | "timeout"
  | "error_response"
  | "truncation"
  | "selective_omission"
  | "fabrication"
  | "conflation"
  | "partial_completion"
  | "loop_exit"
  | "unclassified";

interface CohortRate {
  value: string | null;
  runs: number;
  failed: number;
  judged: number;
  failure_rate: Rate;
  spending: Spending;
}

interface ComparisonView {
  key: string;
  cohorts: Array<CohortRate>;
  total: number;
  has_judged_runs: boolean;
}

type ConfidenceSource =
  | "declared"
  | "logprobs"
  | "judge"
  | "inferred";

type ConversationSignal =
  | "undone_change"
  | "objection"
  | "repeated_request"
  | "repeated_question"
  | "hand_off";

interface DimensionView {
  name: string;
  measures: Array<MeasureView>;
}

type EdgeEvidence =
  | "declared"
  | "call_id"
  | "call_match"
  | "delegation"
  | "value"
  | "reaction"
  | "order";

interface FailureGroup {
  id: string;
  group: Group;
  state: "new" | "ongoing" | "regressed" | "resolved" | "muted";
  first_ms: number;
  last_ms: number;
  runs: number;
  agent_runs: number;
  rate: Rate | null;
  users: number | null;
  tokens: number | null;
  releases: Array<Slice>;
  models: Array<Slice>;
  trend: Array<TrendPoint>;
  trace_ids: Array<string>;
  cost: string;
  stands_out: Array<StandOut>;
  fixed_in: string | null;
  is_of_judged_runs: boolean;
}

interface FindingRecord {
  rule: string;
  evidence: string;
  tool: string;
}

interface Group {
  service: string;
  agent: string;
  rule: string;
  category: string;
  tool: string;
  argument: string;
  title: string;
  step_type: string;
  evidence: string;
  fingerprint: string;
  remedy: string;
  is_named: boolean;
  is_failure: boolean;
}

interface GroupRecord {
  title: string;
  rule: string;
  remedy: string;
  id: string;
  is_muted: boolean;
}

interface GuidelineView {
  id: string;
  service: string;
  agent: string;
  text: string;
}

interface MeasureView {
  name: string;
  question: string;
  status: "alert" | "flagged" | "errors" | "ok" | "learning" | "not measured";
  statistic: string;
  threshold: number | null;
  rule: string;
  needs: string;
  learns_from: string;
  plot: Plot | null;
  series: Array<SeriesView>;
}

interface Overview {
  runs: number;
  totals: Totals;
  groups: Array<FailureGroup>;
  alerts: Array<AlertView>;
  releases: Array<ReleaseStart>;
  comparisons: Array<ComparisonView>;
  spread: Spread;
  missed: number;
  false_alarms: number;
  troubled: number;
  dimensions: Array<DimensionView>;
  unwatched: Array<Unwatched>;
  risk: Array<RiskView>;
}

interface Passage {
  label: string;
  text: string;
}

interface Plot {
  lines: Array<Array<Point>>;
  threshold_y: number | null;
  y_ticks: Array<[number, string]>;
  x_ticks: Array<[number, string]>;
  left: number;
  right: number;
  bottom: number;
}

interface Point {
  x: number;
  y: number;
  flagged: boolean;
  provisional: boolean;
  caption: string;
}

interface Rate {
  value: number;
  low: number;
  high: number;
}

interface ReleaseStart {
  service: string;
  name: string;
  first_ms: number;
}

interface RiskView {
  service: string;
  agent: string;
  failed: number;
  good: number;
  accuracy: Accuracy | null;
  withheld: string | null;
  goes_with_failure: Array<string>;
}

interface RunContent {
  request: string | null;
  reason: string | null;
  instruction: string | null;
  steps: Record<string, StepContent>;
}

interface RunRecord {
  trace_id: string;
  top_span_id: string;
  revision: number;
  service: string;
  agent: string;
  release: string | null;
  verdict: TraceVerdict;
  basis: Basis;
  summary: string;
  departure: string | null;
  case: string | null;
  conversation: string | null;
  dimensions: Record<string, string>;
  complete: boolean;
  unfinished: boolean;
  score: number | null;
  risk: number | null;
  judge_chance: number | null;
  signals: Array<Sign>;
  turns_missing: boolean;
  rule_errors: Array<string>;
  label: "good" | "bad" | null;
  labelled_root_causes: Array<string>;
  note: string | null;
  correctness: number | null;
  grade: "good" | "bad" | null;
  counts_as: TraceVerdict;
  start_ms: number;
  end_ms: number;
  duration: number;
  tokens: number | null;
  cascade_score: number | null;
  root_cause: number | null;
  suspect: number | null;
  filters: Array<number>;
  group_rows: Array<Array<unknown>>;
  step_rows: Array<Array<unknown>>;
}

interface SeriesView {
  subject: string;
  status: "alert" | "flagged" | "errors" | "ok" | "learning" | "not measured";
  score: number;
  detail: string;
  is_drawn: boolean;
}

interface Share {
  failed: number;
  runs: number;
}

interface SidecarNotes {
  trace_url: string | null;
  has_spans: boolean;
}

interface Sign {
  signal: ConversationSignal;
  suspect: string | null;
}

interface Slice {
  name: string | null;
  runs: number;
  failed: number;
  users: number | null;
  tokens: number | null;
  rate: number;
}

interface Spending {
  tokens: number;
  cost: string;
}

interface Spent {
  failed_runs: Spending;
  judge: Spending;
}

interface Spread {
  runs: number;
  causes: number;
  propagated: number;
}

interface StandOut {
  key: string;
  value: string;
  inside: Share;
  outside: Share;
}

interface StepContent {
  heard: string | null;
  cited: Array<Passage>;
  passages: Array<Passage>;
  marks: Array<string>;
  earlier: Array<Passage>;
}

interface StepRecord {
  span_id: string;
  type: StepType;
  name: string;
  model: string;
  agent: string;
  verdict: StepVerdict;
  iteration: number;
  score: number | null;
  confidence: number | null;
  confidence_source: ConfidenceSource | null;
  tool_state: ToolState | null;
  category: Category | null;
  evidence: string | null;
  tool: string;
  group: string | null;
  start: number;
  duration: number;
  uses: Array<[number, EdgeEvidence]>;
  source: number | null;
  root: number | null;
  finding_rows: Array<Array<unknown>>;
}

type StepType =
  | "PLAN"
  | "TOOLSEL"
  | "PARAMGEN"
  | "EXEC"
  | "SYNTH";

type StepVerdict =
  | "ok"
  | "root_cause"
  | "propagated"
  | "recovered"
  | "unknown";

type ToolState =
  | "success"
  | "partial"
  | "failed";

interface Totals {
  verdicts: Record<string, number>;
  start_ms: number | null;
  end_ms: number | null;
  judged: number;
  failure_rate: Rate | null;
  spent: Spent;
}

type TraceVerdict =
  | "ok"
  | "recovered"
  | "failed"
  | "unknown";

interface TrendPoint {
  start_ms: number;
  runs: number;
  failed: number;
  rate: number;
}

interface TurnSummary {
  trace_id: string;
  verdict: TraceVerdict;
  is_troubled: boolean;
}

interface Unwatched {
  subject: string;
  observations: number;
  last_ms: number;
}
